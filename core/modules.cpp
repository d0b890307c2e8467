#include "drover/core/modules.h"

#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path>& module_folders() {
  std::error_code ignored;
  static const fs::path own = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  static std::vector<fs::path> folders{own, own / "../lib/drover"};
  return folders;
}

}  // namespace

std::optional<std::string> find_module(const std::string& name) {
  for (const fs::path& folder : module_folders()) {
    const fs::path module = (folder / name).lexically_normal();
    if (std::error_code ignored; fs::exists(module, ignored)) return module;
  }
  return std::nullopt;
}

void add_module_folder(const std::string& folder) {
  module_folders().emplace_back(folder);
}

std::string module_folder() {
  return module_folders().front().string();
}

std::string loader_error() {
  return printable(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
}

}  // namespace drover
