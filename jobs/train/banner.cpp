#include "drover/jobs/train/banner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/text.h"
#include "drover/jobs/resources/cores.h"
#include "drover/jobs/resources/rank_table.h"

namespace drover {
namespace {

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
  if (config.clusters) {
    return plan.takes_lloyds_steps()
               ? fmt::format("updates  Lloyd's steps, until the centres settle or for {}\n",
                             describe_length(plan))
               : fmt::format("updates  mini-batch k-means; batch {}; {}\n",
                             plan.owners().front().batch, describe_length(plan));
  }
  const Hyperparameters& hyperparameters = plan.hyperparameters;
  std::string text =
      fmt::format("updates  {} {}; batch {}; lr {:g} ({}, {} to warm up){}; {}\n",
                  sync_modes().name_of(config.consistency.sync),
                  hyperparameters.learning.optimizer.name, plan.owners().front().batch,
                  hyperparameters.lr(), decays().name_of(hyperparameters.schedule.decay),
                  counted(hyperparameters.schedule.warmup_steps, "step"),
                  hyperparameters.l2 > 0 ? fmt::format("; l2 {:g}", hyperparameters.l2) : "",
                  describe_length(plan));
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
      format_bytes(static_cast<double>(plan.config.compression.reply_bytes_for(floats))),
      counted(std::llround(std::ceil(plan.steps_per_epoch)), "step"),
      format_bytes(footprint.shared_traffic), format_bytes(footprint.message_traffic));
}

}  // namespace

std::string banner(const Plan& plan, const Footprint& footprint, const std::vector<Location>& ranks,
                   const std::vector<RankInfo>& rank_infos,
                   const std::vector<std::string>& device_notices) {
  const TrainConfig& config = plan.config;

  std::string text = describe_ranks(plan.placement, plan.job_info.hardware, ranks,
                                    {config.dry_run, !plan.replicated, rank_infos,
                                     config.dry_run ? footprint.memory : std::vector<double>()});
  for (const std::string& notice : device_notices) text += fmt::format("device   {}\n", notice);
  text += describe_groups(plan);
  const auto validation_rows = static_cast<std::int64_t>(plan.job_info.validation_rows);
  text += fmt::format("data     {}{} and {}; {}\n", counted(plan.rows, "training row"),
                      validation_rows > 0 ? ", " + counted(validation_rows, "validation row") : "",
                      counted(static_cast<std::int64_t>(plan.job_info.test_rows), "test row"),
                      plan.job_info.problem.describe());
  if (plan.job_info.problem.schema.is_table())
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
