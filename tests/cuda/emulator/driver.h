#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <string>

/// A strict stand-in for the few calls of CUDA, cuBLAS, cuDNN and NCCL that Drover makes. Wherever
/// a real GPU may be late, out of order or unforgiving, this one always is.
namespace drover::emulator {

/// Held by every call, and while queued work runs.
std::mutex& driver_mutex();

/// For a call that blocks, with no deadline. It gives up the lock meanwhile.
void block_until(const std::function<bool()>& condition);

/// An object that is never destroyed, because destructors at exit may still call CUDA.
template <class T>
T& immortal() {
  static auto* const object = new T();
  return *object;
}

/// Ends a call with an error code.
struct Refusal {
  cudaError_t code;
};

/// Explains on standard error what a real GPU would report with a bare code, or not at all.
void complain(const std::string& problem);
[[noreturn]] void refuse(cudaError_t code, const std::string& problem);

/// An illegal access: all work is dropped, and every later call fails.
void crash(const std::string& problem);
bool has_crashed();

/// Runs the body of a call under the lock, unless the driver is missing or has crashed.
cudaError_t attempt(const std::function<void()>& body);
/// Likewise, and keeps a failure for cudaGetLastError.
cudaError_t runtime_call(const std::function<void()>& body);

/// The calling thread's.
int current_device();

}  // namespace drover::emulator
