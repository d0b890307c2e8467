#pragma once

/// Marks arithmetic that both the CPU and the GPU compile.
#ifdef __CUDACC__
#define DROVER_HOST_DEVICE __host__ __device__
#else
#define DROVER_HOST_DEVICE
#endif
