#include "drover/jobs/starting_point.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drover/core/text.h"
#include "drover/jobs/run/sameness.h"
#include "drover/jobs/run/selection_record.h"
#include "drover/jobs/run/table_file.h"

namespace drover {
namespace {

ModelLabel label_of(const Plan& plan) {
  if (!plan.table) {
    const Architecture& architecture = plan.model->architecture();
    return {plan.model->torch(), fmt::format("{}", fmt::join(architecture.layers, ",")),
            loss_kinds().name_of(architecture.loss)};
  }
  const Problem& problem = plan.facts.problem;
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
  const Problem& problem = plan.facts.problem;
  same.require("data", describe_data(stored.rows, stored.problem),
               describe_data(plan.rows, problem));
  same.require("set of labels", fmt::format("{}", stored.problem.classes),
               fmt::format("{}", problem.classes));
  const ModelLabel label = label_of(plan);
  if (!plan.table && !stored.model.torch.empty())
    same.require("model", stored.model.torch, label.torch);
  same.require("model", stored.model.layers, label.layers);
  same.require_optimizer(stored, plan.method.learning.optimizer.name, plan.method.state_names);

  // The optimizer's state is in units that these decide.
  const auto pushes = [](bool moves) { return moves ? "the move of local steps" : "a gradient"; };
  same.require("push", pushes(chosen(stored.settings, "server-lr")),
               pushes(plan.method.local.has_value()));
  if (plan.method.learning.optimizer.name != "ftrl") return;
  const Settings now = plan.settings();
  for (const char* flag : {"lr", "epsilon", "l1", "l2"}) {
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

StartingPoint find_starting_point(const Plan& plan, const std::optional<Manifest>& stored) {
  StartingPoint start{.manifest = stored.value_or(Manifest()), .resumed = stored.has_value()};
  Manifest& manifest = start.manifest;
  manifest.settings = plan.settings();
  manifest.problem = plan.facts.problem;
  manifest.rows = plan.rows;
  manifest.model = label_of(plan);
  manifest.state_names = plan.method.state_names;
  manifest.positions = plan.facts.positions;
  if (!plan.clients.empty()) {
    start.speeds =
        client_speeds(plan.config.selection.profiles, plan.clients.size(), plan.config.seed);
  }
  if (plan.config.local.adaptive) start.local_steps.emplace(plan.config.local.count);
  if (plan.model) {
    start.arrays.resize(1 + manifest.state_names.size());
    for (std::vector<float>& array : start.arrays) array.resize(plan.sharding.size());
    if (!stored) plan.model->initialise(plan.config.seed, start.arrays[0]);
  }
  if (!stored) return start;

  const std::filesystem::path path = RunFolder(plan.config.out).checkpoint();
  read_checkpoint(path, [&](const hdf5::Object& file) {
    if (plan.model) read_arrays(file, *plan.model, manifest.state_names, start.arrays);
    if (start.local_steps && manifest.control.contains(kLocalStepsState)) {
      start.local_steps->restore(manifest.control.at(kLocalStepsState));
    }
  });
  start.metrics = read_metrics(path);
  start.selector = take_selector_state(manifest.control);
  const bool same_pool = start.selector.contains("utility") &&
                         std::ssize(start.selector["utility"]) == plan.pool().size();
  if (!same_pool || !resumable_positions(*stored, plan) ||
      setting(stored->settings, "select") != setting(manifest.settings, "select")) {
    start.selector.clear();
  }
  start.same_workers = std::ssize(stored->positions) == plan.workers();
  return start;
}

}  // namespace drover
