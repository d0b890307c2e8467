#include "drover/core/gpu.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <mutex>

#include "drover/core/error.h"
#include "drover/core/machine.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

std::string loader_error() {
  return printable(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
}

std::vector<fs::path>& module_folders() {
  std::error_code ignored;
  static const fs::path own = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  static std::vector<fs::path> folders{own, own / "../lib/drover"};
  return folders;
}

std::optional<std::string> installed_module() {
  for (const fs::path& folder : module_folders()) {
    const fs::path module = (folder / "libdrover_cuda.so").lexically_normal();
    if (std::error_code ignored; fs::exists(module, ignored)) return module;
  }
  return std::nullopt;
}

std::string find_module() {
  if (const std::optional<std::string> named = environment("DROVER_CUDA_MODULE")) return *named;
  const std::optional<std::string> module = installed_module();
  if (!module) {
    throw Error(fmt::format(
        "there is no CUDA module (libdrover_cuda.so is not in {}); build with nvcc on the PATH",
        printable(module_folders().front().string())));
  }
  // Asking first spares nodes without a driver the loading of cuBLAS.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr)
    throw Error("there is no NVIDIA driver (libcuda.so.1 was not found)");
  return *module;
}

const GpuBackend& load() {
  const std::string path = find_module();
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

void add_module_folder(const std::string& folder) {
  module_folders().emplace_back(folder);
}

std::string describe_gpu_module() {
  return printable(environment("DROVER_CUDA_MODULE")
                       .value_or(installed_module().value_or("none: there is no CUDA module")));
}

}  // namespace drover
