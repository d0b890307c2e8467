#include "drover/jobs/sweep/sweep_flags.h"

#include <unistd.h>

#include <algorithm>

#include "drover/core/machine.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/job_array.h"
#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/job.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/jobs/sweep/search.h"

namespace drover {
namespace {

void set_halving(SweepConfig& c, V v) {
  c.reduction = v.is("off") ? 0 : parse_real(v.text()).value_or(-1);
  if (!v.is("off") && !(c.reduction >= 1.1 && c.reduction <= 1000))
    v.refuse("a factor from 1.1 to 1,000, or off");
}

const Flags& trial_flags(std::string_view command) {
  if (training_jobs().contains(command)) return training_jobs().at(command).flags();
  throw InputError(
      "end the sweep's flags with --, and then give train, run or rl with the flags that all "
      "trials share, or a program of your own");
}

/// A user's own program is a script of drover tasks, which need not use any.
std::vector<std::string> trial_words(std::vector<std::string> words) {
  if (words.empty() || training_jobs().contains(words.front())) return words;
  const auto runs = [&](const std::string& folder) {
    return access((std::filesystem::path(folder) / words.front()).c_str(), X_OK) == 0;
  };
  if (words.front().find('/') != std::string::npos ||
      std::ranges::any_of(split(environment("PATH").value_or(""), ':'), runs))
    words.insert(words.begin(), {"tasks", "--"});
  return words;
}

/// Refuses flags that the sweep sets itself, or cannot honour.
void check_trial_flags(const Settings& flags) {
  for (const char* name : {"out", "resume", "overwrite", "dry-run"}) {
    if (flags.contains(name))
      throw InputError(fmt::format("--{} is for the whole sweep; give it once, before --", name));
  }
  if (flags.contains("tolerate-failures"))
    throw InputError(
        "a sweep cannot go on without a rank; leave --tolerate-failures out, and --resume it");
}

std::vector<double> rungs_of(const SweepConfig& config) {
  std::vector<double> rungs;
  // One near the end would save little.
  for (double share = config.first_rung; config.reduction > 0 && (rungs.empty() || share <= 0.6);
       share *= config.reduction)
    rungs.push_back(share);
  return rungs;
}

/// A sweep and its trials have one --metric, on whichever side of the -- it was given.
void share_metric(const std::string& asked, SweepRecord& record) {
  if (record.trials.front().flags.contains("metric"))
    throw InputError("one --metric ranks all the trials, so it cannot vary");
  const Flags& flags = trial_flags(record.command);
  const bool scripted = flags.lead_to_command();
  const auto named = [&](const std::string& text) {
    if (text.empty() || text == "auto") return std::string();
    if (scripted) return flags.check("metric", text), text;
    const std::optional<std::string> known = find_metric(text);
    if (!known) Value("metric", text).refuse(format_list(metric_names()));
    return *known;
  };
  const std::string theirs =
      named(chosen(record.common, "metric") ? record.common.at("metric") : asked);
  if (!asked.empty() && named(asked) != theirs)
    throw InputError("the sweep and its trials have one --metric; give it only once");
  if (theirs.empty()) return;
  const bool policy = flags.find("env") != nullptr;
  if (!scripted && (theirs == "mean_return") != policy)
    throw InputError(fmt::format("{} has no {}; leave --metric out", record.command, theirs));
  record.metric = {theirs};
  if (!policy) record.common["metric"] = theirs;
}

}  // namespace

const FlagTable<SweepConfig>& sweep_flags() {
  static const FlagTable<SweepConfig> flags{
      {"What to try",
       {{"grid", "FLAG=A,B,...", "",
         "Every combination of these values; it may be repeated. Semicolons can stand for the "
         "commas",
         [](SweepConfig& c, V v) { c.grids = split(v.text(), '\n'); }, OnResume::kept, true},
        {"sample", "FLAG=RANGE", "",
         "A value drawn for each trial, from uniform:LOW:HIGH, log:LOW:HIGH, int:LOW:HIGH, "
         "logint:LOW:HIGH or a list; it may be repeated",
         [](SweepConfig& c, V v) { c.samples = split(v.text(), '\n'); }, OnResume::kept, true},
        {"trials", "N", "", "Draws, for each point of any grid; --sample requires it",
         [](SweepConfig& c, V v) { c.draws = v.integer(1, Search::kMostTrials); }},
        job_flag("seed", "For the draws")}},
      {"How to judge",
       {{"metric", "NAME", "auto",
         "What ranks the trials, and chooses each one's best.h5; auto is that of their command",
         [](SweepConfig& c, V v) { c.metric = v.text(); }},
        {"halving", "X", "3",
         "At each rung, only the best 1/X of the settings so far go on; off runs all to their end",
         set_halving},
        {"first-rung", "SHARE", "0.1", "Of a trial's length; each later rung is X times as far",
         [](SweepConfig& c, V v) {
           if ((c.first_rung = v.below_one()) < 1e-4) v.refuse("at least 0.0001");
         }}}},
      {"Ranks and output",
       {{"ranks-per-trial", "N", "1",
         "Ranks form groups of this many, and an idle group takes the next trial",
         [](SweepConfig& c, V v) { c.ranks_per_trial = static_cast<int>(v.integer(1, 1 << 20)); }},
        job_flag("max-time", "Of the whole sweep, which --resume then continues"),
        job_flag("stop-before"),
        job_flag("timeout"),
        job_flag("out",
                 "The sweep's folder, which holds a run folder for each trial; auto is "
                 "runs/DATE-TIME-PID"),
        job_flag("resume", "Continue --out, or start afresh if it holds no sweep"),
        job_flag("overwrite", "Replace the sweep in --out"),
        job_flag("dry-run", "List the trials, and stop")}}};
  return flags;
}

Settings read_sweep_settings(const std::vector<std::string>& arguments) {
  const std::vector<std::string> own(arguments.begin(), std::ranges::find(arguments, "--"));
  const auto is_job = [](const std::string& word) { return training_jobs().contains(word); };
  if (std::ranges::any_of(own, is_job) && own.size() == arguments.size()) trial_flags("");
  Settings given = read_command_line(sweep_flags(), own);
  if (given.contains("resume") && given.contains("overwrite"))
    throw InputError("--resume continues a sweep and --overwrite discards it; give only one");
  if (given.contains("resume") && !chosen(given, "out"))
    throw InputError("--resume needs --out, the folder of the sweep to continue");
  if (given.contains("sample") != given.contains("trials"))
    throw InputError("--sample needs --trials N, the number of draws, and --trials needs --sample");
  given["out"] = chosen(given, "out") ? expand_job_pattern(given["out"]) : new_run_folder();
  return given;
}

std::optional<SweepRecord> plan_sweep(const SweepConfig& config,
                                      const std::vector<std::string>& arguments) {
  const bool searches = !config.grids.empty() || !config.samples.empty();
  const auto dashes = std::ranges::find(arguments, "--");
  if (config.resume && !searches && dashes == arguments.end()) return std::nullopt;
  if (!searches)
    throw InputError(
        "say what to try, as in --grid lr=0.1,0.01 or --sample lr=log:1e-4:1e-1 --trials 20");

  const std::vector<std::string> words =
      trial_words({dashes == arguments.end() ? dashes : dashes + 1, arguments.end()});
  SweepRecord record{.command = words.empty() ? "" : words.front(),
                     .reduction = config.reduction,
                     .rungs = rungs_of(config)};
  const Flags& flags = trial_flags(record.command);
  const auto settled = [&](Settings settings) {
    check_trial_flags(settings);
    make_paths_absolute(flags, settings);
    if (settings.contains("config"))
      settings["config"] = std::filesystem::absolute(settings["config"]);
    return settings;
  };
  record.common = settled(read_command_line(flags, {words.begin() + 1, words.end()}));
  if (const auto stored = config.resume ? SweepRecord::read(config.out) : std::nullopt)
    record.seeds_share_draws = stored->seeds_share_draws;
  const Search search{config.grids, config.samples, config.draws, config.seed,
                      record.seeds_share_draws};
  if (flags.lead_to_command())
    unpack_words(setting(record.common, "command"));  // It must be there.
  for (const Settings& own : search.trials(flags)) record.trials.push_back({settled(own)});
  share_metric(config.metric, record);
  return record;
}

}  // namespace drover
