#include "drover/jobs/resources/gpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "drover/core/text.h"
#include "drover/core/topology.h"

namespace drover {
namespace {

/// The workers' numbers, in rising order of a key.
template <class Key>
std::vector<int> sorted_by(const std::vector<Candidate>& workers, Key key) {
  std::vector<int> order(workers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int worker) { return key(workers[worker]); });
  return order;
}

std::string where(const Candidate& worker) {
  return fmt::format("rank {} on {}", worker.rank, printable(worker.location.host_name));
}

bool is_near(const GpuInfo& gpu, const Candidate& worker) {
  return std::ranges::find_first_of(worker.cores, gpu.near_cores) != worker.cores.end();
}

/// How many GPUs it sees, and how many of them are near; with none near, any will do.
std::pair<std::size_t, std::size_t> choices_of(const Candidate& worker) {
  const std::vector<GpuInfo>& seen = worker.gpus.visible;
  const std::size_t near =
      std::ranges::count_if(seen, [&](const GpuInfo& gpu) { return is_near(gpu, worker); });
  return {seen.size(), near > 0 ? near : seen.size()};
}

}  // namespace

VisibleGpus find_gpus(DeviceChoice choice) {
  if (choice == DeviceChoice::cpu) return {};
  try {
    VisibleGpus info{gpu_backend().gpus(), "", gpu_backend().has_nccl(), gpu_backend().has_cudnn()};
    for (GpuInfo& gpu : info.visible) gpu.near_cores = cpus_near(gpu.bus_id);
    return info;
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
}

GpuBinding bind_gpus(const std::vector<Candidate>& workers, const GpuRequest& request) {
  GpuBinding binding{std::vector<GpuInfo>(workers.size())};
  if (request.device == DeviceChoice::cpu) return binding;
  std::map<std::string, std::int64_t> users;       // By UUID.
  std::map<std::string, std::vector<int>> denied;  // By reason.
  // Those with the least choice go first.
  for (const int worker : sorted_by(workers, choices_of)) {
    const VisibleGpus& seen = workers[worker].gpus;
    const auto best = std::ranges::min_element(seen.visible, {}, [&](const GpuInfo& gpu) {
      return std::pair(users[gpu.uuid], !is_near(gpu, workers[worker]));
    });
    if (best == seen.visible.end()) {
      denied[seen.why_none].push_back(worker);
    } else if (users[best->uuid] == request.workers_per_gpu) {
      denied["--workers-per-gpu leaves no GPU free"].push_back(worker);
    } else {
      ++users[best->uuid];
      binding.gpus[worker] = *best;
    }
  }
  for (const auto& [reason, those] : denied) {
    const std::string first = where(workers[those.front()]);
    if (request.device == DeviceChoice::cuda) {
      throw InputError(fmt::format(
          "--device cuda cannot be used by {}: {}. With --device auto it would use its CPU", first,
          reason));
    }
    const std::string who = those.size() == workers.size() ? ""
                            : those.size() == 1
                                ? " for " + first
                                : fmt::format(" for {} and {} more", first, those.size() - 1);
    binding.notices.push_back(fmt::format("cpu{}, because {}", who, reason));
  }
  return binding;
}

std::vector<Groups::Members> form_groups(const std::vector<Candidate>& workers,
                                         const std::vector<GpuInfo>& gpus,
                                         const GroupRequest& request) {
  if (request.size > std::ssize(workers)) {
    throw InputError(
        fmt::format("--group-size {} is more than the job's {}; lower it, or launch more ranks",
                    *request.size, counted(std::ssize(workers), "worker")));
  }
  constexpr int kAlone = -1;
  std::map<std::int64_t, Groups::Members> shared;
  std::vector<Groups::Members> groups;
  std::int64_t place = 0;
  // Counting host by host keeps groups within hosts, however the launcher dealt the ranks.
  for (const int worker : sorted_by(workers, [](const Candidate& w) { return w.location.host; })) {
    const bool with_host = request.by_host || !gpus[worker].uuid.empty();
    const std::int64_t key = request.size ? place++ / *request.size
                             : with_host  ? workers[worker].location.host
                                          : kAlone;
    (key == kAlone ? groups.emplace_back() : shared[key]).push_back(worker);
  }
  for (const auto& [key, members] : shared) groups.push_back(members);
  for (Groups::Members& members : groups) std::ranges::sort(members);
  std::ranges::sort(groups);
  return groups;
}

Reduction choose_reduction(const std::vector<Candidate>& workers, const std::vector<GpuInfo>& gpus,
                           const Groups::Members& group) {
  const auto on_cpu = [&](int worker) { return gpus[worker].uuid.empty(); };
  if (group.size() == 1 || std::ranges::all_of(group, on_cpu)) return {};
  const auto through_mpi = [](const std::string& reason) {
    return Reduction{false, reason + ", so their group reduces through MPI instead of NCCL"};
  };
  std::map<std::pair<int, std::string>, int> users;  // By host and card.
  for (const int worker : group) {
    if (on_cpu(worker)) return through_mpi(where(workers[worker]) + " has no GPU, but others do");
    const GpuInfo& gpu = gpus[worker];
    const auto [user, is_first] =
        users.emplace(std::pair(workers[worker].location.host, gpu.bus_id), worker);
    if (!is_first) {
      const std::string both =
          fmt::format("rank {} and {}", workers[user->second].rank, where(workers[worker]));
      return through_mpi(gpus[user->second].uuid == gpu.uuid
                             ? fmt::format("{} share {}", both, printable(gpu.label()))
                             : fmt::format("the GPUs of {} are MIG instances of one card", both));
    }
    if (!workers[worker].gpus.has_nccl)
      return through_mpi("the GPU workers' CUDA module was built without NCCL");
  }
  return {true};
}

}  // namespace drover
