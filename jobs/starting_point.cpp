#include "drover/jobs/starting_point.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drover/core/text.h"

namespace drover {
namespace {

std::string setting(const Settings& settings, std::string_view name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

std::string describe_data(std::int64_t rows, const Problem& problem) {
  return fmt::format("{} of {}", counted(rows, "row"), problem.describe());
}

std::string describe_optimizer(const std::string& name, const std::vector<std::string>& state) {
  return fmt::format("{} keeping [{}]", name, fmt::join(state, ", "));
}

}  // namespace

void require_same_run(const Manifest& stored, const Plan& plan) {
  const auto require = [&](std::string_view what, const std::string& was, const std::string& is) {
    if (was == is) return;
    throw InputError(
        fmt::format("cannot resume {}: its {} is {}, but this launch has {}; use the "
                    "same, or another --out",
                    printable(plan.config.out.string()), what, printable(was), printable(is)));
  };
  const Problem& problem = plan.facts.problem;
  require("data", describe_data(stored.rows, stored.problem), describe_data(plan.rows, problem));
  require("set of labels", fmt::format("{}", stored.problem.classes),
          fmt::format("{}", problem.classes));
  require("model", stored.torch, plan.model.torch());
  require("optimizer",
          describe_optimizer(setting(stored.settings, "optimizer"), stored.state_names),
          describe_optimizer(plan.config.optimizer.name,
                             Optimizer(plan.learning.optimizer).state_names()));
}

std::optional<std::vector<std::int64_t>> resumable_positions(const Manifest& stored,
                                                             const Plan& plan) {
  const bool same =
      std::ssize(stored.positions) == plan.workers() &&
      (setting(stored.settings, "sync") == "async") ==
          (plan.config.consistency.sync == Sync::async) &&
      parse_real(setting(stored.settings, "batch")) == static_cast<double>(plan.config.batch);
  return same ? std::optional(stored.positions) : std::nullopt;
}

StartingPoint find_starting_point(const Plan& plan, const std::optional<Manifest>& stored) {
  StartingPoint start{.manifest = stored.value_or(Manifest()), .resumed = stored.has_value()};
  Manifest& manifest = start.manifest;
  manifest.settings = plan.settings();
  manifest.problem = plan.facts.problem;
  manifest.rows = plan.rows;
  manifest.torch = plan.model.torch();
  manifest.state_names = Optimizer(plan.learning.optimizer).state_names();
  manifest.positions = plan.facts.positions;

  start.arrays.resize(1 + manifest.state_names.size());
  for (std::vector<float>& array : start.arrays) array.resize(plan.sharding.size());
  if (stored) {
    const std::filesystem::path path = RunFolder(plan.config.out).checkpoint();
    read_arrays(path, plan.model, manifest.state_names, start.arrays);
    start.metrics = read_metrics(path);
  } else {
    plan.model.initialise(plan.config.seed, start.arrays[0]);
  }
  return start;
}

}  // namespace drover
