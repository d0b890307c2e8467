#include "drover/jobs/train/resume.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drover/core/text.h"
#include "drover/jobs/checkpoint/sameness.h"
#include "drover/jobs/checkpoint/table_file.h"
#include "drover/optim/row_optimizer.h"

namespace drover {
namespace {

ModelLabel label_of(const Plan& plan) {
  if (!plan.table) {
    const Architecture& architecture = plan.model->architecture();
    return {plan.config.clusters ? "" : plan.model->torch(),
            fmt::format("{}", fmt::join(architecture.layers, ",")),
            loss_kinds().name_of(architecture.loss)};
  }
  const Problem& problem = plan.job_info.problem;
  const bool copied = has_dense_copy(*plan.table, problem.shape.size());
  return {copied ? Model(design(plan.config.model, problem, plan.config.bias)).torch() : "",
          plan.table->describe(), loss_kinds().name_of(plan.table->loss)};
}

std::string describe_data(std::int64_t rows, const Problem& problem) {
  return fmt::format("{} of {}", counted(rows, "row"), problem.describe());
}

}  // namespace

void require_same_run(const Manifest& stored, const Plan& plan) {
  const Sameness same(plan.config.out);
  const Problem& problem = plan.job_info.problem;
  same.require("data", describe_data(stored.rows, stored.problem),
               describe_data(plan.rows, problem));
  if (stored.fingerprint &&
      static_cast<std::uint64_t>(*stored.fingerprint) != plan.job_info.fingerprint) {
    throw InputError(fmt::format(
        "cannot resume {}: its data was {}, and the rows of {} have other values{}; use "
        "the same, or start another --out with --init-from",
        printable(plan.config.out.string()), printable(setting(stored.settings, "data")),
        printable(plan.config.data.path),
        plan.config.data.holdout.by_place() ? ", or others are held out, as in another order"
                                            : ""));
  }

  const ModelLabel label = label_of(plan);
  if (!plan.table && !stored.model.torch.empty())
    same.require("model", stored.model.torch, label.torch);
  same.require("model", stored.model.layers, label.layers);
  same.require("loss", stored.model.loss, label.loss);
  same.require_optimizer(stored, plan.hyperparameters.learning.optimizer.name,
                         plan.hyperparameters.state_names);

  // The optimizer's state is in units that these decide.
  const auto pushes = [](bool moves) { return moves ? "the move of local steps" : "a gradient"; };
  same.require("push", pushes(chosen(stored.settings, "server-lr")),
               pushes(plan.hyperparameters.local.has_value()));
  if (!derives_weights(plan.hyperparameters.learning.optimizer.name)) return;
  const Settings now = plan.settings();
  for (const char* flag : {"lr", "epsilon", "l1", "l2", "factor-l2"}) {
    if (parse_real(setting(stored.settings, flag)) == parse_real(setting(now, flag))) continue;
    same.require(fmt::format("--{}, from which ftrl derives every weight,", flag),
                 setting(stored.settings, flag), setting(now, flag));
  }
}

std::optional<std::vector<std::int64_t>> resumable_positions(const Manifest& stored,
                                                             const Plan& plan) {
  const Settings now = plan.settings();
  const auto own_pace = [](const Settings& settings) {
    return setting(settings, "sync") == "async" ||
           (chosen(settings, "select") && setting(settings, "select") != "all");
  };
  const auto same_number = [&](const char* flag) {
    return parse_real(setting(stored.settings, flag)) == parse_real(setting(now, flag));
  };
  const auto same_text = [&](const char* flag) {
    return setting(stored.settings, flag) == setting(now, flag);
  };
  const Partition& partition = plan.config.selection.partition;
  const bool same_partition = !stored.settings.contains("partition") ||
                              (same_text("partition") && same_text("client-profiles") &&
                               (partition.plain() || same_number("seed")));
  const bool same = stored.positions.size() == plan.owners().size() && same_partition &&
                    own_pace(stored.settings) == own_pace(now) && same_number("batch") &&
                    same_number("clients");
  return same ? std::optional(stored.positions) : std::nullopt;
}

StartingPoint find_starting_point(const Plan& plan, const std::optional<StoredRun>& run) {
  StartingPoint start;
  if (run) start = {.manifest = run->manifest, .resumed_from = run->path};
  Manifest& manifest = start.manifest;
  manifest.settings = plan.settings();
  manifest.problem = plan.job_info.problem;
  manifest.rows = plan.rows;
  const Holdout& holdout = plan.config.data.holdout;
  manifest.split = !holdout.any() ? "" : holdout.by_contents ? "contents" : "place";
  manifest.fingerprint = static_cast<std::int64_t>(plan.job_info.fingerprint);
  manifest.model = label_of(plan);
  manifest.state_names = plan.hyperparameters.state_names;
  manifest.positions = plan.job_info.positions;
  if (!plan.clients.empty()) {
    start.speeds =
        client_speeds(plan.config.selection.profiles, plan.clients.size(), plan.config.seed);
  }
  if (plan.config.local.adaptive) start.local_steps.emplace(plan.config.local.count);

  start.read(
      plan.config, plan.model ? &*plan.model : nullptr, plan.sharding.size(),
      [&](std::span<float> weights) { plan.model.value().initialise(plan.config.seed, weights); });
  if (!run) return start;

  const Manifest& stored = run->manifest;
  if (start.local_steps && manifest.control.contains(kLocalStepsState)) {
    read_checkpoint(run->path, [&](const hdf5::Object&) {
      start.local_steps->restore(manifest.control.at(kLocalStepsState));
    });
  }
  if (!resumable_positions(stored, plan) ||
      setting(stored.settings, "select") != setting(manifest.settings, "select")) {
    start.selector.clear();
  }
  start.same_workers = std::ssize(stored.positions) == plan.workers();
  return start;
}

}  // namespace drover
