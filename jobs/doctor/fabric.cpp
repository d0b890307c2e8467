#include "drover/jobs/doctor/fabric.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "drover/core/files.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

bool has_active_port(const fs::path& root) {
  for (const fs::path& adapter : entries_of(root / "sys/class/infiniband")) {
    for (const fs::path& port : entries_of(adapter / "ports")) {
      if (read_file(port / "state").value_or("").starts_with("4:")) return true;  // "4: ACTIVE"
    }
  }
  return false;
}

bool has_opened_adapter(const fs::path& root) {
  return std::ranges::any_of(entries_of(root / "proc/self/fd"), [](const fs::path& descriptor) {
    std::error_code closed;
    const std::string target = fs::read_symlink(descriptor, closed);
    return target.starts_with("/dev/infiniband/uverbs") || target.starts_with("/dev/hfi1");
  });
}

/// Open MPI unloads the components that it does not choose.
std::vector<std::string> loaded_transports(const fs::path& root) {
  constexpr std::array<std::pair<const char*, const char*>, 9> kComponents{
      {{"/mca_btl_vader.so", "shared memory"},
       {"/mca_btl_sm.so", "shared memory"},
       {"/mca_pml_ucx.so", "UCX"},
       {"/mca_btl_uct.so", "UCT"},
       {"/mca_mtl_psm2.so", "PSM2"},
       {"/mca_mtl_ofi.so", "libfabric"},
       {"/mca_btl_ofi.so", "libfabric"},
       {"/mca_btl_openib.so", "verbs"},
       {"/mca_btl_tcp.so", "TCP"}}};
  const std::string maps = read_file(root / "proc/self/maps").value_or("");
  std::vector<std::string> names;
  for (const auto& [file, name] : kComponents) {
    if (maps.find(file) != std::string::npos && std::ranges::count(names, name) == 0)
      names.emplace_back(name);
  }
  return names;
}

}  // namespace

Fabric probe_fabric(const fs::path& root) {
  Fabric fabric{.has_fast_port = has_active_port(root), .uses_fast_port = has_opened_adapter(root)};
  std::vector<std::string> names = loaded_transports(root);
  if (fabric.uses_fast_port) names.emplace_back("RDMA");
  fabric.transport = names.empty() ? "no RDMA" : fmt::format("{}", fmt::join(names, ", "));
  return fabric;
}

}  // namespace drover
