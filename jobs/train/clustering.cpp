#include "drover/jobs/train/clustering.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/jobs/train/train_flags.h"

namespace drover {
namespace {

constexpr const char* kInertiaState = "inertia";  // In Manifest::control.

/// The servers' division is a step of plain SGD, and it needs every worker's counts.
const Settings& fixed_flags() {
  static const Settings flags{
      {"sync", "bsp"},          {"optimizer", "sgd"}, {"lr", "1"},
      {"schedule", "constant"}, {"warmup", "0"},      {"l2", "0"},
      {"weights", "dense"},     {"group-size", "1"},  {"task", "regression"}};
  return flags;
}

}  // namespace

void add_clustering_defaults(Settings& settings) {
  if (!kmeans::clusters_of(setting(settings, "model"))) return;
  for (const auto& [name, value] : fixed_flags()) {
    if (!chosen(settings, name)) settings[name] = value;
  }
  if (!chosen(settings, "standardise")) settings["standardise"] = "no";
  if (!chosen(settings, "batch")) settings["batch"] = "all";
  if (!chosen(settings, "epochs") && !chosen(settings, "steps"))
    settings["epochs"] = settings["batch"] == "all" ? "300" : "10";
}

void check_clustering_flags(const Settings& given, const TrainConfig& config) {
  if (!config.clusters)
    return refuse_if(config.min_improvement.has_value(),
                     "--min-improvement is for --model kmeans:K; use --patience");
  const auto is_among = [](std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  for (const FlagGroup& group : train_flags().groups()) {
    for (const Flag& flag : group.flags) {
      const std::string value = setting(given, flag.name);
      const bool fixed = fixed_flags().contains(flag.name);
      if (!chosen(given, flag.name) ||
          value == (fixed ? setting(fixed_flags(), flag.name) : std::string(flag.fallback)))
        continue;
      const auto refuse = [&](bool applies, std::string_view reason) {
        refuse_if(applies, fmt::format("k-means {}; leave --{} out", reason, flag.name));
      };
      refuse(is_among(flag.name, {"labels", "test-labels", "validation-labels", "skip-unlabelled",
                                  "task", "loss", "class-weight", "target-accuracy"}),
             "uses no labels");
      refuse(is_among(flag.name, {"weights-from", "weight-column"}), "counts every row alike");
      refuse(is_among(flag.name, {"augment", "weights", "no-bias", "new-head", "freeze", "dropout",
                                  "id-columns", "min-count", "evict-after"}),
             "has only its dense centres");
      refuse(group.title == "Optimizer" && !is_among(flag.name, {"batch", "seed"}),
             "has no optimizer, for each centre moves to the mean of its rows");
      refuse(group.title == "Pushes" ||
                 is_among(flag.name, {"sync", "max-staleness", "group-size", "tolerate-failures",
                                      "select", "participants", "clients"}),
             "needs every worker's exact sums in each round");
    }
  }
}

Convergence::Convergence(const TrainConfig& config, const Manifest& start)
    : min_improvement_(config.min_improvement.value_or(1e-4)) {
  const auto stored = start.control.find(kInertiaState);
  if (stored != start.control.end() && stored->second.size() == 2)
    before_last_ = stored->second[0], last_ = stored->second[1];
}

void Convergence::end_step() {
  before_last_ = std::exchange(last_, std::exchange(inertia_, 0));
}

void Convergence::save(Manifest& manifest) const {
  manifest.control[kInertiaState] = {before_last_, last_};
}

}  // namespace drover
