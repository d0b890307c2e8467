// The driver's state, and the runtime's calls about devices and errors.
#include "cuda/emulator/driver.h"

#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>
#include <utility>

#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"

namespace drover::emulator {
namespace {

bool crashed = false;
thread_local int thread_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t driver_status() {
  const std::string& fault = settings().fault;
  if (fault == "no_driver" || fault == "old_driver") return cudaErrorInsufficientDriver;
  if (fault == "stub_driver") return cudaErrorStubLibrary;
  if (fault == "no_device" || settings().visible.empty()) return cudaErrorNoDevice;
  return crashed ? cudaErrorIllegalAddress : cudaSuccess;
}

void require_device(int device) {
  if (device < 0 || device >= std::ssize(settings().visible)) throw Refusal{cudaErrorInvalidDevice};
}

CUresult get_device(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult get_uuid(CUuuid* uuid, CUdevice device) {
  *uuid = uuid_of(settings().visible.at(device));
  return CUDA_SUCCESS;
}

cudaError_t find_entry_point(std::string_view symbol, void** function) {
  return runtime_call([&] {
    if (symbol != "cuDeviceGet" && symbol != "cuDeviceGetUuid")
      refuse(cudaErrorNotSupported, "that driver call is not emulated");
    *function = symbol == "cuDeviceGet" ? reinterpret_cast<void*>(get_device)
                                        : reinterpret_cast<void*>(get_uuid);
  });
}

}  // namespace

std::mutex& driver_mutex() {
  return immortal<std::mutex>();
}

void block_until(const std::function<bool()>& condition) {
  while (!condition()) {
    driver_mutex().unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    driver_mutex().lock();
  }
}

void complain(const std::string& problem) {
  std::fprintf(stderr, "CUDA emulator: %s\n", problem.c_str());
}

void refuse(cudaError_t code, const std::string& problem) {
  complain(problem);
  throw Refusal{code};
}

void crash(const std::string& problem) {
  if (!std::exchange(crashed, true)) complain(problem);
}

bool has_crashed() {
  return crashed;
}

cudaError_t attempt(const std::function<void()>& body) {
  const std::lock_guard lock(driver_mutex());
  try {
    if (driver_status() == cudaSuccess) body();
  } catch (const Refusal& refusal) {
    return refusal.code;
  }
  return driver_status();
}

cudaError_t runtime_call(const std::function<void()>& body) {
  const cudaError_t status = attempt(body);
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

int current_device() {
  return stats().last_device = thread_device;
}

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  const std::string& fault = settings().fault;
  *version = fault == "old_driver" ? 11'080 : CUDART_VERSION;
  if (fault == "no_driver" || fault == "stub_driver") *version = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call([&] { *count = static_cast<int>(settings().visible.size()); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call([&] {
    require_device(device);
    *properties = {};
    std::snprintf(properties->name, sizeof properties->name, "Emulated GPU");
    properties->uuid = uuid_of(card_of(settings().visible[device]));
    properties->pciBusID = 1 + card_of(settings().visible[device]);
    properties->totalGlobalMem = settings().memory;
    properties->major = settings().fault == "no_bf16" ? 7 : 8;
  });
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
#endif
  return find_entry_point(symbol, function);
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call([&] {
    require_device(device);
    stats().last_device = thread_device = device;
  });
}

cudaError_t cudaGetLastError() {
  const std::lock_guard lock(driver_mutex());
  return crashed ? cudaErrorIllegalAddress : std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorStubLibrary:
      return "CUDA driver is a stub library";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorNotReady:
      return "device not ready";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case cudaErrorHostMemoryAlreadyRegistered:
      return "part or all of the requested memory range is already mapped";
    case cudaErrorHostMemoryNotRegistered:
      return "pointer does not correspond to a registered memory region";
    case cudaErrorNotSupported:
      return "operation not supported";
    default:
      return "unrecognized error code";
  }
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
