#include "drover/core/gpu.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <mutex>

#include "drover/core/error.h"
#include "drover/core/machine.h"
#include "drover/core/modules.h"
#include "drover/core/text.h"

namespace drover {
namespace {

std::optional<std::string> installed_module() {
  return find_module("libdrover_cuda.so");
}

std::string cuda_module() {
  if (const std::optional<std::string> named = environment("DROVER_CUDA_MODULE")) return *named;
  const std::optional<std::string> module = installed_module();
  if (!module) {
    throw Error(fmt::format(
        "there is no CUDA module (libdrover_cuda.so is not in {}); build with nvcc on the PATH",
        printable(module_folder())));
  }
  // Asking first spares nodes without a driver the loading of cuBLAS.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr)
    throw Error("there is no NVIDIA driver (libcuda.so.1 was not found)");
  return *module;
}

const GpuBackend& load() {
  const std::string path = cuda_module();
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);  // Never closed: CUDA cannot unload.
  if (module == nullptr)
    throw Error(fmt::format("the CUDA module does not load ({})", loader_error()));
  const auto entry =
      reinterpret_cast<decltype(&drover_gpu_backend)>(dlsym(module, "drover_gpu_backend"));
  const GpuBackend* backend = entry == nullptr ? nullptr : entry(DROVER_VERSION);
  if (backend == nullptr) {
    throw Error(fmt::format("{} is not the CUDA module of Drover {}; build both together",
                            printable(path), DROVER_VERSION));
  }
  return *backend;
}

}  // namespace

const GpuBackend& gpu_backend() {
  // Not a static's initializer: when one throws, GCC 12's thread sanitizer never wakes its waiters.
  static std::mutex loading;
  static const GpuBackend* backend = nullptr;
  const std::scoped_lock lock(loading);
  if (backend == nullptr) backend = &load();
  return *backend;
}

std::string describe_gpu_module() {
  return printable(environment("DROVER_CUDA_MODULE")
                       .value_or(installed_module().value_or("none: there is no CUDA module")));
}

}  // namespace drover
