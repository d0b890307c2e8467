#include "drover/core/machine.h"

#include <omp.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iterator>
#include <set>
#include <thread>

#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// Room for 8,192 CPUs; one cpu_set_t is too small for the largest nodes.
using CpuMask = std::array<cpu_set_t, 8>;

std::vector<int> affinity_of(pid_t process) {
  CpuMask mask{};
  std::vector<int> cores;
  if (sched_getaffinity(process, sizeof mask, mask.data()) != 0) return cores;
  for (int core = 0; core < static_cast<int>(8 * sizeof mask); ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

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

/// The launcher's cores, less those outside this process's cpuset.
std::vector<int> unbound_cores() {
  std::vector<int> allowed;
  std::thread(
      [&] {  // Asking for every core yields the cpuset, and the thread takes it to its grave.
        CpuMask all{};
        for (std::size_t core = 0; core < 8 * sizeof all; ++core) {
          CPU_SET_S(core, sizeof all, all.data());
        }
        sched_setaffinity(0, sizeof all, all.data());
        allowed = affinity_of(0);
      })
      .join();
  std::vector<int> both;
  std::ranges::set_intersection(allowed, affinity_of(getppid()), std::back_inserter(both));
  return both;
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
          .unbound_cores = unbound_cores(),
          .cgroup = read_cgroup_limits(),
          .requested_threads = requested_threads(),
          .free_memory = free_memory(),
          .address_space = address_space()};
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): set before any thread.
  if (value == nullptr) return std::nullopt;
  return value;
}

}  // namespace drover
