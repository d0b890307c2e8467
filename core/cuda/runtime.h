#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <type_traits>

#include "drover/core/error.h"

/// Thin RAII over the CUDA runtime. This folder uses only NVIDIA's libraries, so that it builds
/// wherever there is a toolkit.
namespace drover::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  const char* advice = status == cudaErrorNoKernelImageForDevice
                           ? "; add this GPU to CMAKE_CUDA_ARCHITECTURES and build again"
                           : "; `drover doctor` checks the GPUs";
  throw Error(std::string("CUDA failed: ") + cudaGetErrorString(status) + advice);
}

template <class Handle, auto Destroy>
struct Destroyer {
  void operator()(Handle handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

/// It does not wait for the null stream, which nothing here uses.
inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream);
}

inline Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return Event(event);
}

/// What `later` is given from now on waits for what `earlier` was given so far. A wait keeps the
/// recording that it saw, so one event serves every call.
inline void order(cudaStream_t earlier, cudaStream_t later, const Event& event) {
  check(cudaEventRecord(event.get(), earlier));
  check(cudaStreamWaitEvent(later, event.get(), 0));
}

}  // namespace drover::cuda
