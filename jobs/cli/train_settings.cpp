#include "drover/jobs/cli/train_settings.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/cli/presets.h"
#include "drover/jobs/cli/train_conflicts.h"
#include "drover/jobs/cli/train_flags.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/workers/data/source.h"

namespace drover {
namespace {

/// A flag also wins over the file's settings that only go with the value that it replaces.
void add_config_file(Settings& given) {
  Settings file = read_config_file(train_flags(), given.at("config"));
  if (given.contains("overwrite")) file.erase("resume");
  if (given.contains("resume")) file.erase("overwrite");
  if (given.contains("sync") && given.at("sync") != "ssp") file.erase("max-staleness");
  if (given.contains("sync") && given.at("sync") == "allreduce")
    file.erase("servers"), file.erase("group-size");
  if (given.contains("device") && given.at("device") == "cpu")
    file.erase("math"), file.erase("workers-per-gpu");
  if (given.contains("optimizer")) {
    std::erase_if(file, [&](const auto& setting) {
      return setting.first != "l1" && rule_instead(setting.first, given.at("optimizer"));
    });
  }
  given.merge(file);
}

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

/// So that a run can be resumed from another folder.
void make_paths_absolute(Settings& settings) {
  for (auto& [name, text] : settings) {
    if (train_flags().at(name).hint == "PATH" && !is_synthetic(text)) {
      text = absolute_pattern(text);
    }
  }
}

}  // namespace

Settings read_train_settings(const std::vector<std::string>& arguments) {
  const Flags& flags = train_flags();
  Settings given = read_command_line(flags, arguments);
  if (given.contains("config")) add_config_file(given);
  make_paths_absolute(given);

  const Config launch = flags.configure(given);
  if (launch.resume && launch.overwrite) {
    throw InputError("--resume continues a run and --overwrite discards it; give only one");
  }
  if (launch.out.empty()) {
    if (launch.resume) throw InputError("--resume needs --out, the folder of the run to continue");
    given["out"] =
        fmt::format("runs/{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), getpid());
  }
  const Settings stored = launch.resume ? stored_settings(launch.out) : Settings();
  Settings settings = flags.inherit(given, stored);
  if (!stored.empty() && setting(settings, "algorithm") != setting(stored, "algorithm")) {
    throw InputError(fmt::format(
        "cannot resume {} under another --algorithm; leave it out, or use another --out",
        printable(launch.out.string())));
  }
  add_preset(settings);
  refuse_conflicts(given, flags.configure(settings));
  return settings;
}

}  // namespace drover
