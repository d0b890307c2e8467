#include "drover/jobs/cli/viewing.h"

#include <fmt/format.h>

#include "drover/core/files.h"
#include "drover/jobs/cli/command_line.h"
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

}  // namespace

const Flags& inspect_flags() {
  static const Flags flags(
      {{"Output",
        {{"csv", "TABLE", "",
          "Print this table of metrics as CSV instead: train, eval, workers, selection or rl",
          any_text}}}});
  return flags;
}

std::string inspect(const std::vector<std::string>& arguments, Console& console) {
  std::vector<std::string> paths;
  const Settings given = read_command_line(inspect_flags(), arguments, &paths);
  if (paths.size() > 1) throw InputError("inspect takes one run; drover report compares several");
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
  replace_file(page, write_report(read_runs(paths, console)));
  return printable(page.string()) + '\n';
}

}  // namespace drover
