#include "drover/jobs/train/train_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/train/clustering.h"
#include "drover/jobs/train/presets.h"
#include "drover/jobs/train/train_conflicts.h"
#include "drover/jobs/train/train_flags.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/workers/nn/architecture.h"
#include "drover/workers/select/speeds.h"

namespace drover {
namespace {

/// Adds what --algorithm stands for, wherever `settings` is silent.
void add_preset(Settings& settings) {
  // Adapting local steps is one algorithm's idea, and needs the rest of it.
  const bool adapts = setting(settings, "local-steps").starts_with("auto");
  if (!settings.contains("algorithm") && !adapts) return;
  Preset preset =
      presets().at(settings.contains("algorithm") ? settings.at("algorithm") : "olp-sgd");

  settings.merge(Settings(preset.flags));
  if (settings.at("optimizer") == preset.flags.at("optimizer")) settings.merge(preset.rule);
  const auto is_goal = [](const auto& flag) {
    return train_flags().at(flag.first).on_resume == OnResume::kept_as_goal;
  };
  if (std::ranges::none_of(settings, is_goal)) settings.merge(preset.length);
}

}  // namespace

Settings read_train_settings(const std::vector<std::string>& arguments) {
  const FlagTable<TrainConfig>& flags = train_flags();
  auto [given, stored, pretrained] = read_run_settings(flags, arguments);
  // A run that cannot have a table starts from the table's dense copy.
  if (const std::string form = setting(pretrained, "weights");
      !form.empty() && !chosen(given, "weights") &&
      (form != "table" || table_is_possible(flags.configure(given))))
    given["weights"] = form;
  Settings settings = flags.inherit(given, stored);
  if (!stored.empty()) settings.emplace("reader-version", "1");  // Unless it recorded one.
  if (!stored.empty() && setting(settings, "algorithm") != setting(stored, "algorithm")) {
    throw InputError(fmt::format(
        "cannot resume {} under another --algorithm; leave it out, or use another --out",
        printable(given.at("out"))));
  }
  check_clustering_flags(given, flags.configure(settings));
  add_clustering_defaults(settings);
  add_preset(settings);
  // The checkpoint names the model that it holds.
  if (const TrainConfig asked = flags.configure(settings); asked.dropout)
    settings["model"] = with_dropout(asked.model, *asked.dropout);
  const TrainConfig config = flags.configure(settings);
  refuse_conflicts(given, config);
  if (const SelectionRequest& selection = config.selection; !selection.profiles.empty())
    client_speeds(selection.profiles, selection.partition.clients, 0);  // Refuses a bad file early.
  return settings;
}

}  // namespace drover
