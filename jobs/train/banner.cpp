#include "drover/jobs/train/banner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "drover/core/text.h"
#include "drover/jobs/resources/cores.h"

namespace drover {
namespace {

std::string roles_of(const Plan& plan, int rank) {
  const Placement& placement = plan.placement;
  std::vector<std::string> roles;
  if (rank == 0) roles.emplace_back("coordinator");
  if (const auto shard = placement.shard_of(rank))
    roles.push_back(fmt::format("server {}", *shard));
  if (const auto worker = placement.worker_of(rank)) {
    const bool grouped = !plan.replicated && plan.groups.around(*worker).size() > 1;
    roles.push_back(
        fmt::format("worker {}{}", *worker,
                    grouped ? fmt::format(" of group {}", plan.groups.group_of(*worker)) : ""));
  }
  return fmt::format("{}", fmt::join(roles, ", "));
}

std::string rank_table(const Plan& plan, const Footprint& footprint,
                       const std::vector<Location>& ranks,
                       const std::vector<RankInfo>& rank_infos) {
  constexpr int kMostListed = 64;
  const bool dry_run = plan.config.dry_run;
  const Hardware& hardware = plan.job_info.hardware;
  const int size = static_cast<int>(ranks.size());
  const int listed = dry_run ? size : std::min(size, kMostListed);
  std::vector<std::vector<std::string>> rows{
      {"rank", "host", "role", "cores", "threads", "device", dry_run ? "memory" : ""}};
  for (int rank = 0; rank < listed; ++rank) {
    const std::optional<int> worker = plan.placement.worker_of(rank);
    const bool pinned = worker && !hardware.own_cores[*worker].empty();
    const bool on_gpu = worker && !hardware.gpus[*worker].uuid.empty();
    rows.push_back(
        {std::to_string(rank), printable(ranks[rank].host_name), roles_of(plan, rank),
         format_cores(pinned ? hardware.own_cores[*worker] : rank_infos[rank].machine.cores),
         std::to_string(worker ? hardware.threads[*worker] : 1),
         on_gpu ? printable(hardware.gpus[*worker].label()) : "cpu",
         dry_run ? format_bytes(footprint.memory[rank]) : ""});
  }
  std::string table = format_table(rows);
  if (listed < size) table += fmt::format("  and {} more; --dry-run lists all\n", size - listed);
  return table;
}

std::string describe_groups(const Plan& plan) {
  std::int64_t with_nccl = 0;
  std::int64_t with_mpi = 0;
  for (int group = 0; group < plan.groups.size(); ++group) {
    if (plan.groups[group].size() > 1)
      ++(plan.job_info.hardware.nccl[group] ? with_nccl : with_mpi);
  }
  std::vector<std::string> parts;
  if (with_nccl > 0) parts.push_back(counted(with_nccl, "group") + " through NCCL");
  if (with_mpi > 0) parts.push_back(counted(with_mpi, "group") + " through MPI");
  return parts.empty() ? "" : fmt::format("reduces  {}\n", fmt::join(parts, " and "));
}

std::string describe_length(const Plan& plan) {
  std::vector<std::string> limits;
  if (plan.epochs)
    limits.push_back(fmt::format("{:g} epoch{}", *plan.epochs, *plan.epochs == 1 ? "" : "s"));
  if (plan.config.steps) limits.push_back(counted(*plan.config.steps, "step"));
  return format_list(limits);
}

std::string describe_updates(const Plan& plan) {
  const TrainConfig& config = plan.config;
  const Hyperparameters& hyperparameters = plan.hyperparameters;
  std::string text =
      fmt::format("updates  {} {}; batch {}; lr {:g} ({}, {} to warm up); {}\n",
                  sync_modes().name_of(config.consistency.sync),
                  hyperparameters.learning.optimizer.name, plan.owners().front().batch,
                  hyperparameters.lr(), decays().name_of(hyperparameters.schedule.decay),
                  counted(hyperparameters.schedule.warmup_steps, "step"), describe_length(plan));
  if (hyperparameters.local) {
    text += fmt::format("pushes   {}{} each, so about {:.3g} steps an epoch; server lr {:g}\n",
                        counted(config.local.count, "local step"),
                        config.local.adaptive ? " at first" : "", plan.steps_per_epoch,
                        hyperparameters.learning.schedule.lr);
  }
  if (const std::optional<Participation>& chosen = plan.participation) {
    const char* noun = !plan.clients.empty()                 ? "logical client"
                       : plan.groups.size() < plan.workers() ? "group"
                                                             : "worker";
    text +=
        fmt::format("selects  {} of {}, by {}{}{}\n", chosen->participants,
                    counted(plan.pool().size(), noun), chosen->selector.name,
                    chosen->invited > chosen->participants
                        ? fmt::format(", the first to finish of {}", chosen->invited)
                        : "",
                    plan.clients.empty() ? "" : "; their times are simulated, on a virtual clock");
  } else if (config.selection.participants) {
    text += "selects  all workers, whatever --participants says\n";
  }
  if (hyperparameters.learning.lookahead > 0) {
    text +=
        fmt::format("reads    look ahead {:g} times their staleness, along a momentum of {:g}\n",
                    hyperparameters.learning.lookahead,
                    Optimizer(hyperparameters.learning.optimizer).momentum());
  }
  return text;
}

std::string describe_fine_tuning(const Plan& plan) {
  const TrainConfig& config = plan.config;
  std::vector<std::string> parts;
  if (!config.init_from.empty()) parts.push_back("from " + printable(config.init_from.string()));
  if (config.new_head) parts.emplace_back("a new output layer");
  if (plan.model && !plan.model->architecture().frozen.empty())
    parts.push_back(
        fmt::format("frozen layers {}", fmt::join(plan.model->architecture().frozen, ", ")));
  if (!config.init_from.empty() && !config.data.standardise)
    parts.emplace_back("the data is not standardised");
  return parts.empty() ? "" : fmt::format("weights  {}\n", fmt::join(parts, "; "));
}

std::string describe_traffic(const Plan& plan, const Footprint& footprint) {
  if (plan.table) {
    const std::size_t row = plan.table->width() * sizeof(float);
    return fmt::format("traffic  {} bytes up and {} down for each distinct key of a batch\n",
                       2 * sizeof(Key) + row, row);
  }
  const std::size_t floats = plan.sharding.size();
  return fmt::format(
      "traffic  {} for a push and {} for its reply; in an epoch of {}, {} through shared memory "
      "and {} in messages\n",
      format_bytes(static_cast<double>(plan.config.compression.bytes_for(floats))),
      format_bytes(static_cast<double>(floats * sizeof(float))),
      counted(std::llround(std::ceil(plan.steps_per_epoch)), "step"),
      format_bytes(footprint.shared_traffic), format_bytes(footprint.message_traffic));
}

}  // namespace

std::string banner(const Plan& plan, const Footprint& footprint, const std::vector<Location>& ranks,
                   const std::vector<RankInfo>& rank_infos,
                   const std::vector<std::string>& device_notices) {
  const TrainConfig& config = plan.config;

  std::set<int> hosts;
  for (const Location& location : ranks) hosts.insert(location.host);

  std::string text = fmt::format(
      "drover {}: {} and {} in {} on {}\n{}", DROVER_VERSION,
      counted(std::ssize(plan.placement.servers), "server"), counted(plan.workers(), "worker"),
      counted(std::ssize(ranks), "rank"), counted(std::ssize(hosts), "host"),
      rank_table(plan, footprint, ranks, rank_infos));
  for (const std::string& notice : device_notices) text += fmt::format("device   {}\n", notice);
  text += describe_groups(plan);
  const auto validation_rows = static_cast<std::int64_t>(plan.job_info.validation_rows);
  text += fmt::format("data     {}{} and {}; {}\n", counted(plan.rows, "training row"),
                      validation_rows > 0 ? ", " + counted(validation_rows, "validation row") : "",
                      counted(static_cast<std::int64_t>(plan.job_info.test_rows), "test row"),
                      plan.job_info.problem.describe());
  if (!plan.job_info.problem.schema.empty())
    text += fmt::format("columns  {}\n", plan.job_info.problem.schema.describe());
  text += fmt::format("model    {}; {}\n", printable(config.model), plan.describe_model());
  text += describe_fine_tuning(plan);
  text += describe_updates(plan);
  if (config.dry_run) {
    text += fmt::format("memory   about {} in all{}\n",
                        format_bytes(std::reduce(footprint.memory.begin(), footprint.memory.end())),
                        plan.table ? ", and the table, which grows with its keys" : "");
    text += describe_traffic(plan, footprint);
  }
  return text + fmt::format("out      {}", printable(config.out.string()));
}

}  // namespace drover
