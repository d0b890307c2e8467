#include "drover/jobs/lifecycle/run_settings.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ctime>

#include "drover/jobs/checkpoint/job_array.h"
#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/lifecycle/conflicts.h"
#include "drover/jobs/lifecycle/fine_tuning.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/data/readers/synthetic.h"

namespace drover {
namespace {

/// A flag also wins over the file's settings that only go with the value that it replaces.
void add_config_file(const Flags& flags, Settings& given) {
  Settings file = read_config_file(flags, given.at("config"));
  if (given.contains("overwrite")) file.erase("resume");
  if (given.contains("resume")) file.erase("overwrite");
  if (given.contains("sync") && given.at("sync") != "ssp") file.erase("max-staleness");
  if (given.contains("sync") && given.at("sync") == "allreduce")
    file.erase("servers"), file.erase("group-size");
  if (given.contains("device") && given.at("device") == "cpu") {
    file.erase("workers-per-gpu"), file.erase("actor-device");
    if (setting(file, "math") == "tf32") file.erase("math");
  }
  if (given.contains("optimizer")) {
    std::erase_if(file, [&](const auto& setting) {
      return setting.first != "l1" && rule_instead(setting.first, given.at("optimizer"));
    });
  }
  given.merge(file);
}

void check_initial_weights(const JobConfig& launch, const std::filesystem::path& init_from) {
  const std::filesystem::path source = weakly_canonical(checkpoint_at(init_from));
  if (!source.lexically_relative(weakly_canonical(absolute(launch.out)))
           .string()
           .starts_with("..")) {
    throw InputError(
        "--init-from lies within --out, where the new run would replace it; choose another --out");
  }
}

/// Whether a command with these flags can go on with a run.
bool can_resume(const Flags& flags, const Settings& stored) {
  return stored.contains("env") == (flags.find("env") != nullptr) &&
         stored.contains("command") == flags.lead_to_command();
}

/// For an environment of the form gym:FILE.py:ID.
std::string with_absolute_file(const std::string& environment) {
  const std::size_t begin = environment.find(':') + 1;
  const std::size_t end = environment.rfind(".py:");
  if (begin == 0 || end == std::string::npos || end <= begin) return environment;
  const auto file = std::filesystem::absolute(environment.substr(begin, end - begin));
  return environment.substr(0, begin) + file.lexically_normal().string() + environment.substr(end);
}

}  // namespace

Settings read_launch_settings(const Flags& flags, const std::vector<std::string>& arguments) {
  Settings given = read_command_line(flags, arguments);
  if (given.contains("config")) add_config_file(flags, given);
  if (given.contains("out")) given["out"] = expand_job_pattern(given["out"]);
  make_paths_absolute(flags, given);

  const JobConfig launch = job_config(flags, given);
  if (launch.resume && launch.overwrite) {
    throw InputError("--resume continues a run and --overwrite discards it; give only one");
  }
  if (launch.out.empty()) {
    if (launch.resume) throw InputError("--resume needs --out, the folder of the run to continue");
    given["out"] = new_run_folder();
  }
  return given;
}

RunSettings read_run_settings(const Flags& flags, const std::vector<std::string>& arguments) {
  Settings given = read_launch_settings(flags, arguments);
  const JobConfig launch = job_config(flags, given);
  const std::optional<StoredRun> run =
      launch.resume ? RunFolder(launch.out).find_run(glance_at_checkpoint) : std::nullopt;
  const Settings stored = run ? run->manifest.settings : Settings();
  Settings pretrained;
  if (run) {
    given.erase("init-from"), given.erase("new-head");  // It has been done.
    require_same_scaling(given, stored);
  } else if (given.contains("init-from")) {
    check_initial_weights(launch, given.at("init-from"));
    pretrained = inherit_model(flags, given);
  }
  if (!stored.empty() && !can_resume(flags, stored)) {
    throw InputError(
        fmt::format("cannot resume {}: it is a run of drover {}; use that, or another --out",
                    printable(launch.out.string()), job_of(stored)));
  }
  return {given, stored, pretrained};
}

void make_paths_absolute(const Flags& flags, Settings& settings) {
  for (auto& [name, text] : settings) {
    const Flag* flag = flags.find(name);  // A sweep may vary those of a script.
    if (flag != nullptr && flag->hint == "PATH" && !is_synthetic(text)) {
      text = absolute_pattern(text);
    }
    if (flag != nullptr && name == "env") text = with_absolute_file(text);
  }
}

std::string new_run_folder() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return fmt::format("runs/{:%Y%m%d-%H%M%S}-{}", local, getpid());
}

}  // namespace drover
