#include "drover/core/machine.h"

#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "drover/core/cpu/cpu_device.h"
#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

std::vector<int> own_cores() {
  // Under OMP_PROC_BIND the runtime has already pinned this thread to the first of its places.
  std::set<int> cores;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    cores.insert(ids.begin(), ids.end());
  }
  return cores.empty() ? affinity_of(0) : std::vector<int>(cores.begin(), cores.end());
}

/// Word `index` of a file as a positive number, or 0: "max", -1 and a missing file mean no limit.
double read_limit(const fs::path& path, std::size_t index = 0) {
  const std::vector<std::string> words = split(read_file(path).value_or(""), ' ');
  const double value = index < words.size() ? parse_real(words[index]).value_or(0) : 0;
  return value > 0 && value < 0x1p62 ? value : 0;
}

void tighten(double& limit, std::string& group, double candidate, const fs::path& folder) {
  if (candidate > 0 && (limit == 0 || candidate < limit)) {
    limit = candidate;
    group = folder.string();
  }
}

void tighten(CgroupLimits& limits, const fs::path& folder) {
  const auto cores = [](double quota, double period) { return period > 0 ? quota / period : 0; };
  tighten(limits.cores, limits.cpu_group,
          cores(read_limit(folder / "cpu.max"), read_limit(folder / "cpu.max", 1)), folder);
  tighten(limits.cores, limits.cpu_group,
          cores(read_limit(folder / "cpu.cfs_quota_us"), read_limit(folder / "cpu.cfs_period_us")),
          folder);
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    tighten(limits.memory, limits.memory_group, read_limit(folder / file), folder);
  }
}

double free_memory() {
  for (const std::string& line : split(read_file("/proc/meminfo").value_or(""), '\n')) {
    const std::vector<std::string> field = split(line, ':');
    if (field.size() == 2 && field[0] == "MemAvailable") {
      return 1024 * parse_real(split(field[1], ' ').front()).value_or(0);
    }
  }
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double address_space() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return 0;
  return static_cast<double>(limit.rlim_cur);
}

int requested_threads() {
  const std::string outer_level = split(environment("OMP_NUM_THREADS").value_or(""), ',').front();
  return static_cast<int>(
      std::clamp<std::int64_t>(parse_integer(outer_level).value_or(0), 0, 4096));
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  for (const std::string& line : split(read_file(root / "proc/self/cgroup").value_or(""), '\n')) {
    const std::vector<std::string> fields = split(line, ':');  // id:controllers:path
    if (fields.size() != 3) continue;
    // A container mounts its own group as the top, so every level is tried and few may exist.
    fs::path folder = root / "sys/fs/cgroup" / fields[1];
    tighten(limits, folder);
    for (const fs::path& level : fs::path(fields[2]).relative_path())
      tighten(limits, folder /= level);
  }
  return limits;
}

Machine probe_machine() {
  return {.cores = own_cores(),
          .unbound_cores = affinity_of(getppid()),
          .cgroup = read_cgroup_limits(),
          .requested_threads = requested_threads(),
          .threads_are_bound = omp_get_proc_bind() != omp_proc_bind_false,
          .free_memory = free_memory(),
          .address_space = address_space(),
          .address_space_used = read_limit("/proc/self/statm") * getpagesize(),
          .places = cpu_places(),
          .has_bf16 = cpu_has_bf16()};
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): set before any thread.
  if (value == nullptr) return std::nullopt;
  return value;
}

}  // namespace drover
