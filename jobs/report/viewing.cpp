#include "drover/jobs/report/viewing.h"

#include <fmt/format.h>

#include "drover/core/files.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/metrics/sweep_results.h"
#include "drover/jobs/report/inspect.h"
#include "drover/jobs/report/report.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/config.h"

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

/// The names of as many as have colours of their own. Each setting has one before any has two.
std::vector<std::string> best_trials(const SweepRecord& record,
                                     const std::filesystem::path& folder) {
  constexpr std::size_t kMost = 8;
  const std::vector<SweepRecord::Result> ranking = record.ranking();
  std::vector<std::string> names;
  for (std::size_t place = 0; place < kMost; ++place) {
    for (const SweepRecord::Result& result : ranking) {
      if (place >= result.trials.size() || names.size() == kMost) continue;
      const std::string name = SweepRecord::name_of(result.trials[place]);
      if (exists(RunFolder(folder / name).checkpoint())) names.push_back(name);
    }
  }
  return names;
}

}  // namespace

const Flags& inspect_flags() {
  static const FlagTable<JobConfig> flags{
      {"Output",
       {{"csv", "TABLE", "",
         "Print this table of metrics as CSV instead: train, eval, workers, "
         "selection or rl; or a sweep's trials",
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
      {"Output", {{"out", "FILE", "report.html", "The page to write, or to replace", any_text}}}};
  return flags;
}

std::string report(const std::vector<std::string>& arguments, Console& console) {
  std::vector<std::string> paths;
  const std::filesystem::path page =
      report_flags().with_defaults(read_command_line(report_flags(), arguments, &paths)).at("out");
  if (page.extension() != ".html" &&
      page.extension() != ".htm") {  // So that no slip replaces a run's file.
    Value("out", page.string()).refuse("a name that ends in .html");
  }
  require_some(paths);
  std::vector<RunRecord> runs;
  std::vector<SweepTable> sweeps;
  for (const std::filesystem::path path : paths) {
    const std::optional<SweepRecord> record = SweepRecord::read(path);
    if (!record) {
      runs.push_back(read_run(path, console));
      continue;
    }
    sweeps.push_back({path.string(), ranked_table(*record)});
    for (const std::string& name : best_trials(*record, path)) {
      runs.push_back(read_run(path / name, console));
      if (paths.size() == 1) runs.back().name = name;
    }
  }
  replace_file(page, write_report(runs, sweeps));
  return printable(page.string()) + '\n';
}

}  // namespace drover
