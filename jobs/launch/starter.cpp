#include "drover/jobs/launch/starter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <deque>

#include "drover/core/machine.h"
#include "drover/core/mpi.h"
#include "drover/jobs/launch/subprocess.h"
#include "drover/jobs/runtime/launch_id.h"

namespace drover {
namespace {

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string variable_or(const char* name, const std::string& fallback) {
  const std::string value = environment(name).value_or("");
  return value.empty() ? fallback : value;
}

bool even(const Hosts& hosts) {
  return std::ranges::count(hosts, hosts.front().ranks, &Host::ranks) == std::ssize(hosts);
}

/// Empty if this Slurm has none for that MPI.
std::string plugin_for(std::string_view mpi) {
  const std::string plugin = has(mpi, "Open MPI") ? "pmix"
                             : has(mpi, "CRAY")   ? "cray_shasta"
                                                  : "pmi2";
  return variable_or(
      "SLURM_MPI_TYPE",
      has(output_of({"srun", "--mpi=list"}, Subprocess::Output::all_held).value_or(""), plugin)
          ? plugin
          : "");
}

}  // namespace

Starter::Starter(const HostPool& hosts, bool tolerant)
    : mpi_(mpi::library_version()), tolerant_(tolerant) {
  if (environment("SLURM_JOB_ID")) plugin_ = plugin_for(mpi_);
  // pmi2 tells MPI the wrong nodes for ranks that are placed one by one.
  if (plugin_ == "pmi2" && !hosts.as_allocated() && !even(hosts.in_use())) plugin_.clear();

  const std::string kind =
      variable_or("DROVER_LAUNCHER", tolerant || plugin_.empty() ? "mpirun" : "srun");
  refuse_if(kind != "srun" && kind != "mpirun", "DROVER_LAUNCHER must be srun or mpirun");
  refuse_if(kind == "srun" && tolerant,
            "srun ends a step when a rank dies; --tolerate-failures needs DROVER_LAUNCHER=mpirun");
  refuse_if(
      kind == "srun" && plugin_.empty(),
      "this is no allocation of a Slurm that has a plugin for drover's MPI and this layout; set "
      "DROVER_LAUNCHER=mpirun");
  if (kind == "mpirun") plugin_.clear();
}

Starter::Words Starter::start(const HostPool& hosts) {
  if (!plugin_.empty()) return srun(hosts);
  Words words =
      mpirun(hosts.as_allocated() ? Hosts{{"", count_ranks(hosts.in_use())}} : hosts.in_use());
  if (has(mpi_, "Open MPI")) words.insert(words.end(), {"-x", kLaunchIdVariable});
  if (has(mpi_, "Open MPI") && environment(kLossFileVariable))
    words.insert(words.end(), {"-x", kLossFileVariable});
  if (has(mpi_, "Open MPI v4") && tolerant_) words.emplace_back("--enable-recovery");
  return words;
}

/// With DROVER_UNBOUND, the ranks of a node share all of the job's cores there, and drover divides
/// them.
Starter::Words Starter::srun(const HostPool& pool) {
  const Hosts& hosts = pool.in_use();
  Words words{"srun", "--mpi=" + plugin_, "--kill-on-bad-exit=1",
              "--overlap",  // A step that is still ending on a lost node must not hold it up.
              fmt::format("--ntasks={}", count_ranks(hosts))};
  if (environment("DROVER_UNBOUND")) {
    words.insert(words.end(), {"--whole", "--overcommit", "--cpu-bind=none"});
  } else if (const std::optional<std::string> cores = environment("SLURM_CPUS_PER_TASK")) {
    words.push_back("--cpus-per-task=" + *cores);
  }
  if (pool.as_allocated()) return words;
  const bool block = even(hosts);
  words.emplace_back(block ? "--distribution=block" : "--distribution=arbitrary");
  // A name for each rank could pass the limit on an argument's length.
  if (pool.as_in_hostfile() && !block) return words;

  Words names;
  for (const Host& host : hosts) names.insert(names.end(), block ? 1 : host.ranks, host.name);
  words.insert(words.begin(), {"env", "-u", "SLURM_HOSTFILE", "-u", "SLURM_NTASKS_PER_NODE", "-u",
                               "SLURM_NNODES", "-u", "SLURM_JOB_NUM_NODES"});
  words.push_back(fmt::format("--nodelist={}", fmt::join(names, ",")));
  if (!block) return words;
  words.insert(words.end(), {fmt::format("--nodes={}", hosts.size()),
                             fmt::format("--ntasks-per-node={}", hosts.front().ranks)});
  return words;
}

Starter::Words Starter::mpirun(const Hosts& hosts) const {
  const bool open_mpi = has(mpi_, "Open MPI");
  // Otherwise it takes two seconds to end the ranks that are left, which have nothing to save.
  Words words{"env",
              "-u",
              "SLURM_HOSTFILE",
              "OMPI_MCA_odls_base_sigkill_timeout=0",
              variable_or("DROVER_MPIRUN", "mpirun"),
              "-n",
              std::to_string(count_ranks(hosts)),
              "--bind-to",
              "none"};
  if (hosts.front().name.empty()) return words;
  Words slots;
  for (const Host& host : hosts) slots.push_back(fmt::format("{}:{}", host.name, host.ranks));
  words.insert(words.end(),
               {open_mpi ? "--host" : "-hosts", fmt::format("{}", fmt::join(slots, ","))});
  if (open_mpi) words.insert(words.end(), {"--map-by", "slot:oversubscribe"});
  return words;
}

std::set<std::string> Starter::probe(const std::vector<std::string>& names,
                                     Seconds patience) const {
  constexpr std::size_t kAtOnce = 64;
  std::set<std::string> alive;
  for (std::size_t first = 0; first < names.size(); first += kAtOnce) {
    std::deque<Subprocess> probes;
    for (std::size_t i = first; i < std::min(names.size(), first + kAtOnce); ++i) {
      Words words = mpirun({{names[i], 1}});
      if (environment("SLURM_JOB_ID")) {
        words = {"env",
                 "-u",
                 "SLURM_HOSTFILE",
                 "-u",
                 "SLURM_NTASKS_PER_NODE",
                 "srun",
                 "--mpi=none",
                 "--overlap",
                 "--nodes=1",
                 "--ntasks=1",
                 "--nodelist=" + names[i]};
      }
      words.emplace_back("true");
      probes.emplace_back(words, Subprocess::Output::all_held);
    }
    SystemClock clock;
    for (std::size_t i = 0; i < probes.size(); ++i) {
      if (probes[i].wait(patience - clock.now()) == 0) alive.insert(names[first + i]);
    }
    for (const Subprocess& probe : probes) probe.signal(SIGTERM);
  }
  Subprocess::kill_orphans();
  return alive;
}

}  // namespace drover
