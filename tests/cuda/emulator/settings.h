#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace drover::emulator {

/// The emulated machine, as the environment describes it at the first call.
struct Settings {
  /// The number on the machine of each GPU that this process sees: EMULATED_GPUS (4), less those
  /// that CUDA_VISIBLE_DEVICES leaves out.
  std::vector<int> visible;
  /// EMULATED_MIG (1): so many of those GPUs in a row are instances of one card.
  int instances = 1;
  std::size_t memory = 0;  ///< EMULATED_GPU_MEMORY, in bytes for each GPU (1 GiB).
  /// EMULATED_FAULT: no_driver, stub_driver, old_driver, no_device, wrong_gemm, nccl_init,
  /// no_capture (of graphs), no_epilogue (in cuBLASLt), no_convolution (in cuDNN, for odd batches),
  /// no_bf16, or one of illegal_address:N, nccl_error:N and nccl_stall:N.
  std::string fault;
  std::uint64_t fault_at = 0;  ///< N, which counts this process's kernels or collectives from 1.
  std::string stats_folder;    ///< EMULATED_STATS.

  bool strikes(std::string_view name, std::uint64_t count) const {
    return fault == name && fault_at == count;
  }
};

const Settings& settings();

/// Of a GPU by its number on the machine.
int card_of(int gpu);  ///< The first instance of its card.
cudaUUID_t uuid_of(int gpu);
std::string uuid_text(int gpu);

}  // namespace drover::emulator
