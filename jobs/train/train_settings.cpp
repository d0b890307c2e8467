#include "drover/jobs/train/train_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/jobs/lifecycle/fine_tuning.h"
#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/train/presets.h"
#include "drover/jobs/train/train_conflicts.h"
#include "drover/jobs/train/train_flags.h"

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
  const Flags& flags = train_flags();
  const auto [given, stored] = read_run_settings(flags, arguments);
  Settings settings = flags.inherit(given, stored);
  if (!stored.empty()) settings.emplace("reader-version", "1");  // Unless it recorded one.
  if (!stored.empty() && setting(settings, "algorithm") != setting(stored, "algorithm")) {
    throw InputError(fmt::format(
        "cannot resume {} under another --algorithm; leave it out, or use another --out",
        printable(given.at("out"))));
  }
  add_preset(settings);
  apply_dropout(flags, settings);
  refuse_conflicts(given, flags.configure(settings));
  return settings;
}

}  // namespace drover
