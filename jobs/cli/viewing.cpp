#include "drover/jobs/cli/viewing.h"

#include <fmt/format.h>

#include "drover/core/files.h"
#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/jobs/sweep/results.h"
#include "drover/jobs/view/inspect.h"
#include "drover/jobs/view/report.h"

namespace drover {
namespace {

void any_text(Config& /*config*/, const Value& value) {
  value.text();
}

std::vector<RunRecord> read_runs(const std::vector<std::string>& paths, Console& console) {
  if (paths.empty()) throw InputError("name a run folder, or a checkpoint");
  std::vector<RunRecord> runs(paths.begin(), paths.end());
  for (const RunRecord& run : runs) {
    if (run.warning) console.warn(*run.warning);
  }
  return runs;
}

std::optional<Scoreboard> sweep_at(const std::vector<std::string>& paths) {
  return paths.size() == 1 ? Scoreboard::read(paths.front()) : std::nullopt;
}

/// As many as have colours of their own.
std::vector<RunRecord> best_trials(const Scoreboard& board, const std::filesystem::path& folder) {
  constexpr std::size_t kMost = 8;
  std::vector<RunRecord> runs;
  for (const std::size_t trial : board.ranking()) {
    const std::string name = Scoreboard::name_of(trial);
    if (runs.size() < kMost && exists(RunFolder(folder / name).checkpoint()))
      runs.emplace_back(folder / name).name = name;
  }
  return runs;
}

}  // namespace

const Flags& inspect_flags() {
  static const Flags flags({{"Output",
                             {{"csv", "TABLE", "",
                               "Print this table of metrics as CSV instead: train, eval, workers, "
                               "selection or rl; or a sweep's trials",
                               any_text}}}});
  return flags;
}

std::string inspect(const std::vector<std::string>& arguments, Console& console) {
  std::vector<std::string> paths;
  const Settings given = read_command_line(inspect_flags(), arguments, &paths);
  if (paths.size() > 1) throw InputError("inspect takes one run; drover report compares several");
  if (const std::optional<Scoreboard> board = sweep_at(paths)) {
    if (!given.contains("csv")) return describe_sweep(*board, board->trials.size());
    if (given.at("csv") != "trials") Value("csv", given.at("csv")).refuse("trials, for a sweep");
    return export_csv(*board);
  }
  const RunRecord run = read_runs(paths, console).front();
  return given.contains("csv") ? export_csv(run, given.at("csv")) : describe_run(run);
}

const Flags& report_flags() {
  static const Flags flags(
      {{"Output", {{"out", "FILE", "report.html", "The page to write, or to replace", any_text}}}});
  return flags;
}

std::string report(const std::vector<std::string>& arguments, Console& console) {
  std::vector<std::string> paths;
  const std::filesystem::path page =
      report_flags()
          .configure(read_command_line(report_flags(), arguments, &paths))
          .settings.at("out");
  if (page.extension() != ".html" &&
      page.extension() != ".htm") {  // So that no slip replaces a run's file.
    Value("out", page.string()).refuse("a name that ends in .html");
  }
  if (const std::optional<Scoreboard> board = sweep_at(paths)) {
    replace_file(page, write_report(best_trials(*board, paths.front()), ranked_table(*board)));
  } else {
    replace_file(page, write_report(read_runs(paths, console)));
  }
  return printable(page.string()) + '\n';
}

}  // namespace drover
