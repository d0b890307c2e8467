#include "drover/jobs/report/viewing.h"

#include <fmt/format.h>

#include "drover/core/files.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/metrics/sweep_results.h"
#include "drover/jobs/report/inspect.h"
#include "drover/jobs/report/report.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/job.h"

namespace drover {
namespace {

void any_text(JobConfig& /*config*/, const Value& value) {
  value.text();
}

void require_some(const std::vector<std::string>& paths) {
  if (paths.empty()) throw InputError("name a run folder, or a checkpoint");
}

RunRecord read_run(const std::filesystem::path& path, Console& console) {
  RunRecord run(path);
  if (run.warning) console.warn(*run.warning);
  return run;
}

/// As many as have colours of their own.
constexpr std::size_t kMostShown = 8;

/// The names of the trials of the best settings. Each setting has one before any has two.
std::vector<std::string> best_trials(const SweepRecord& record,
                                     const std::filesystem::path& folder) {
  std::vector<std::pair<std::size_t, std::string>> found;  // With their places among their seeds.
  std::size_t settings = 0;
  for (const SweepRecord::Result& result : record.ranking()) {
    std::size_t place = 0;
    for (const auto& trial : result.trials) {
      const std::string name = SweepRecord::name_of(trial);
      if (exists(RunFolder(folder / name).checkpoint()) ||
          exists(TaskFolder::record_in(folder / name)))
        found.emplace_back(place++, name);
    }
    if (place > 0 && ++settings == kMostShown) break;
  }
  std::ranges::stable_sort(found, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::string> names(found.size());
  std::ranges::transform(found, names.begin(), [](const auto& entry) { return entry.second; });
  return names;
}

}  // namespace

const Flags& inspect_flags() {
  static const FlagTable<JobConfig> flags{
      {"Output",
       {{"csv", "TABLE", "",
         "Print this table of metrics as CSV instead: train, eval, workers, "
         "selection, log, rl or tasks; or a sweep's trials",
         any_text}}}};
  return flags;
}

std::string inspect(const std::vector<std::string>& arguments, Console& console) {
  std::vector<std::string> paths;
  const Settings given = read_command_line(inspect_flags(), arguments, &paths);
  require_some(paths);
  if (paths.size() > 1) throw InputError("inspect takes one run; drover report compares several");
  if (const std::optional<SweepRecord> record = SweepRecord::read(paths.front())) {
    if (!given.contains("csv")) return describe_sweep(*record, record->trials.size());
    if (given.at("csv") != "trials") Value("csv", given.at("csv")).refuse("trials, for a sweep");
    return export_csv(*record);
  }
  const RunRecord run = read_run(paths.front(), console);
  return given.contains("csv") ? export_csv(run, given.at("csv")) : describe_run(run);
}

const Flags& report_flags() {
  static const FlagTable<JobConfig> flags{
      {"Output",
       {{"out", "FILE", "report.html", "The page to write, or to replace", any_text},
        {"tensorboard", "DIR", "", "Also write the mean return over seeds there, as event files",
         any_text}}}};
  return flags;
}

std::string report(const std::vector<std::string>& arguments, Console& console) {
  std::vector<std::string> paths;
  const Settings settings =
      report_flags().with_defaults(read_command_line(report_flags(), arguments, &paths));
  const std::filesystem::path page = settings.at("out");
  if (page.extension() != ".html" &&
      page.extension() != ".htm") {  // So that no slip replaces a run's file.
    Value("out", page.string()).refuse("a name that ends in .html");
  }
  require_some(paths);
  std::vector<RunRecord> runs;
  std::vector<RunRecord> other_seeds;
  std::vector<SweepTable> sweeps;
  for (const std::filesystem::path path : paths) {
    const std::optional<SweepRecord> record = SweepRecord::read(path);
    if (!record) {
      runs.push_back(read_run(path, console));
      continue;
    }
    sweeps.push_back({path.string(), ranked_table(*record)});
    const bool policies = training_jobs().at(record->command).flags().find("env") != nullptr;
    const std::vector<std::string> names = best_trials(*record, path);
    for (std::size_t i = 0; i < (policies ? names.size() : std::min(names.size(), kMostShown));
         ++i) {
      RunRecord& run =
          (i < kMostShown ? runs : other_seeds).emplace_back(read_run(path / names[i], console));
      if (paths.size() == 1) run.name = names[i];
    }
  }

  const std::size_t shown = runs.size();
  std::ranges::move(other_seeds, std::back_inserter(runs));
  const std::vector<Replicates> policies = group_replicates(runs);
  if (settings.contains("tensorboard")) {
    refuse_if(policies.empty(), "--tensorboard is for runs of drover rl; leave it out");
    write_events(policies, settings.at("tensorboard"));
  }
  replace_file(page, write_report(std::span(runs).first(shown), sweeps, policies));
  return printable(page.string()) + '\n';
}

}  // namespace drover
