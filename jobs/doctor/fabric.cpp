#include "drover/jobs/doctor/fabric.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "drover/core/files.h"
#include "drover/core/text.h"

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

/// What each of this process's descriptors refers to.
std::vector<std::string> open_files(const fs::path& root) {
  std::vector<std::string> targets;
  for (const fs::path& descriptor : entries_of(root / "proc/self/fd")) {
    std::error_code closed;
    targets.push_back(fs::read_symlink(descriptor, closed));
  }
  return targets;
}

bool is_adapter(const std::string& file) {
  return file.starts_with("/dev/infiniband/uverbs") || file.starts_with("/dev/hfi1") ||
         file.starts_with("/dev/cxi");
}

/// A rank only connects to its launcher, so a port that it listens on is for other ranks.
bool listens_on_tcp(const fs::path& root, const std::vector<std::string>& files) {
  constexpr std::size_t kState = 3, kInode = 9;
  for (const char* table : {"proc/self/net/tcp", "proc/self/net/tcp6"}) {
    for (const std::string& line : split(read_file(root / table).value_or(""), '\n')) {
      std::vector<std::string> fields = split(line, ' ');
      std::erase(fields, "");
      if (fields.size() > kInode && fields[kState] == "0A" &&
          std::ranges::count(files, "socket:[" + fields[kInode] + "]") > 0)
        return true;
    }
  }
  return false;
}

/// By the segments that they map, and by Open MPI 4's components, which it unloads unless it
/// chooses them. Open MPI 5 and MPICH link theirs in.
std::vector<std::string> mapped_transports(const fs::path& root) {
  constexpr auto kTraces =
      std::to_array<std::pair<const char*, const char*>>({{"/vader_segment.", "shared memory"},
                                                          {"/sm_segment.", "shared memory"},
                                                          {"/mpich_shar_", "shared memory"},
                                                          {"/ucx_shm_", "shared memory"},
                                                          {"/ucx_shm_", "UCX"},
                                                          {"/mca_pml_ucx.so", "UCX"},
                                                          {"/mca_btl_uct.so", "UCT"},
                                                          {"/mca_mtl_psm2.so", "PSM2"},
                                                          {"/mca_mtl_ofi.so", "libfabric"},
                                                          {"/mca_btl_ofi.so", "libfabric"},
                                                          {"/mca_btl_openib.so", "verbs"}});
  const std::string maps = read_file(root / "proc/self/maps").value_or("");
  std::vector<std::string> names;
  for (const auto& [trace, name] : kTraces) {
    if (maps.find(trace) != std::string::npos && std::ranges::count(names, name) == 0)
      names.emplace_back(name);
  }
  return names;
}

}  // namespace

Fabric probe_fabric(const fs::path& root) {
  const std::vector<std::string> files = open_files(root);
  Fabric fabric{.has_fast_port = has_active_port(root),
                .uses_fast_port = std::ranges::any_of(files, is_adapter)};
  std::vector<std::string> names = mapped_transports(root);
  if (listens_on_tcp(root, files)) names.emplace_back("TCP");
  if (fabric.uses_fast_port) names.emplace_back("RDMA");
  fabric.transport = names.empty() ? "no RDMA" : fmt::format("{}", fmt::join(names, ", "));
  return fabric;
}

}  // namespace drover
