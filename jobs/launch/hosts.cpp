#include "drover/jobs/launch/hosts.h"

#include <algorithm>
#include <numeric>

#include "drover/core/files.h"
#include "drover/core/machine.h"
#include "drover/core/range.h"
#include "drover/jobs/launch/subprocess.h"

namespace drover {
namespace {

/// One whose slots were not given has no ranks yet.
Hosts named_hosts(const std::string& list) {
  Hosts hosts;
  for (const std::string& entry : split(list, ',')) {
    const std::vector<std::string> parts = split(entry, ':');
    const std::int64_t slots = parts.size() == 2 ? parse_integer(parts[1]).value_or(0) : 0;
    const bool repeated = std::ranges::count(hosts, parts[0], &Host::name) > 0;
    if (parts[0].empty() || parts[0][0] == '-' || repeated || (parts.size() > 1 && slots < 1))
      Value("hosts", list).refuse("different names with commas between, as in a,b or a:4,b:8");
    hosts.push_back({parts[0], slots});
  }
  return hosts;
}

/// From a line for each rank.
Hosts listed_hosts(std::string_view lines) {
  Hosts hosts;
  for (const std::string& name : split(trim(lines), '\n')) {
    if (hosts.empty() || hosts.back().name != name) hosts.push_back({name, 0});
    ++hosts.back().ranks;
  }
  return hosts;
}

Hosts allocated_hosts() {
  if (const std::optional<std::string> file = environment("SLURM_HOSTFILE")) {
    const std::optional<std::string> lines = read_file(*file);
    if (!lines) throw InputError(*file, "it cannot be read; check SLURM_HOSTFILE");
    return listed_hosts(*lines);
  }
  const std::optional<std::string> nodes = environment("SLURM_JOB_NODELIST");
  if (!nodes) return {{}};
  const std::optional<std::string> names = output_of({"scontrol", "show", "hostnames", *nodes});
  if (!names) throw Error("scontrol could not list the allocation's nodes; give --hosts");
  Hosts hosts = listed_hosts(*names);
  for (Host& host : hosts) host.ranks = 0;
  return hosts;
}

}  // namespace

std::int64_t count_ranks(const Hosts& hosts) {
  return std::transform_reduce(hosts.begin(), hosts.end(), std::int64_t{0}, std::plus(),
                               [](const Host& host) { return host.ranks; });
}

HostPool::HostPool(const LaunchConfig& config)
    : wanted_(config.hosts.empty() ? allocated_hosts() : named_hosts(config.hosts)) {
  for (const Host& host : wanted_) names_.push_back(host.name);
  refuse_if(config.spares >= names_.size(),
            fmt::format("--spares {} would leave none of {}; keep fewer", config.spares,
                        counted(std::ssize(names_), "host")));
  wanted_.resize(names_.size() - config.spares);

  const auto open = static_cast<std::size_t>(std::ranges::count(wanted_, 0, &Host::ranks));
  const std::int64_t placed = count_ranks(wanted_);
  std::optional<std::int64_t> ranks = config.ranks;
  if (!ranks && open == 0) ranks = placed;
  if (!ranks && config.hosts.empty() && environment("SLURM_JOB_NODELIST")) {
    const std::int64_t tasks =
        parse_integer(environment("SLURM_NTASKS").value_or("")).value_or(std::ssize(names_));
    ranks = tasks * std::ssize(wanted_) / std::ssize(names_);
  }
  refuse_if(!ranks, "-n is required: the number of ranks");
  refuse_if(*ranks < placed || (open == 0 && *ranks > placed),
            fmt::format("-n is {}, but the hosts have {}; leave one or the other out", *ranks,
                        counted(placed, "slot")));
  allocated_ = config.hosts.empty() && config.spares == 0 && open > 0;
  in_hostfile_ = config.hosts.empty() && config.spares == 0 && open == 0;
  std::size_t next = 0;
  for (Host& host : wanted_) {
    if (host.ranks == 0)
      host.ranks = static_cast<std::int64_t>(even_part(*ranks - placed, open, next++).size());
  }
  std::erase_if(wanted_, [](const Host& host) { return host.ranks == 0; });
  in_use_ = wanted_;
  min_ranks_ = config.min_ranks.value_or(ceil_div(*ranks, 2));
  refuse_if(!has_enough(), "--min-ranks is more than the job has; lower it");
}

std::vector<std::string> HostPool::review(const Probe& probe) {
  if (names_.size() == 1) return {};
  std::vector<std::string> silent, others = names_;
  for (const Host& host : in_use_) silent.push_back(host.name), std::erase(others, host.name);
  std::set<std::string> alive = probe(silent);
  const auto answered = [&](const std::string& name) { return alive.contains(name); };
  std::erase_if(silent, answered);
  if (silent.empty()) return {};

  alive.merge(probe(others));  // A host that was lost before may be back.
  // A host that is only busy can miss a probe, so it gets another before the job shrinks.
  if (alive.size() < wanted_.size()) {
    std::vector<std::string> missing = names_;
    std::erase_if(missing, answered);
    alive.merge(probe(missing));
    std::erase_if(silent, answered);
  }

  // The first places are filled first, for they serve.
  in_use_.clear();
  for (const std::string& name : names_) {
    if (answered(name) && in_use_.size() < wanted_.size())
      in_use_.push_back({name, wanted_[in_use_.size()].ranks});
  }
  return silent;
}

}  // namespace drover
