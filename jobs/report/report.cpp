#include "drover/jobs/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <numeric>
#include <set>

#include "drover/jobs/report/chart.h"
#include "drover/jobs/report/timeline.h"

namespace drover {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Drover report</title>
<style>
:root{color-scheme:light dark}
body{font:15px/1.4 system-ui,sans-serif;max-width:1400px;margin:auto;padding:8px 24px 32px}
h1{font-size:24px}h2{font-size:18px;margin:28px 0 8px;overflow-wrap:anywhere}
.wide{overflow-x:auto}table{border-collapse:collapse}
th,td{text-align:left;vertical-align:top;padding:3px 24px 3px 0;border-bottom:1px solid #8883}
td{overflow-wrap:anywhere;min-width:10em}tbody th{font-weight:400;opacity:.7;white-space:nowrap}
section{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,380px),1fr));gap:20px}
.trials{max-height:24em;overflow-y:auto}.trials td{min-width:0}
figure{margin:0}figcaption{font-weight:600}figure p{margin:0;font-size:13px}figure span{margin-right:12px;white-space:nowrap}
i{display:inline-block;width:10px;height:10px;margin-right:5px;border-radius:2px}
text{font-size:12px;fill:currentColor;opacity:.75}.grid{stroke:#8884}.band{opacity:.2}
.line{fill:none;stroke-width:2;stroke-linecap:round;stroke-linejoin:round}.line:hover{stroke-width:4}
</style>
<h1>Drover report</h1>
)";

struct Curve {
  std::string title;
  std::string table;
  std::string column;
};

constexpr std::string_view kTime = "seconds of training";

std::string label(const RunRecord& run, std::size_t index) {
  return fmt::format(R"(<i style="background:{}"></i>{})", colour(index), escape_html(run.name));
}

/// Among the runs of one command.
std::set<std::string> flags_that_differ(std::span<const RunRecord> runs, bool policies) {
  std::set<std::string> names;
  const Settings* first = nullptr;
  for (const RunRecord& run : runs) {
    if (run.is_policy() != policies) continue;
    if (first == nullptr) first = &run.manifest.settings;
    Settings unshared;
    std::ranges::set_symmetric_difference(*first, run.manifest.settings,
                                          std::inserter(unshared, unshared.end()));
    for (const auto& [name, value] : unshared) names.insert(name);
  }
  names.erase("out");
  return names;
}

/// A column for each run: its facts, and the flags in which the runs differ.
std::string comparison(std::span<const RunRecord> runs) {
  std::vector<std::string> order;
  std::map<std::string, std::vector<std::string>> rows;
  const auto add = [&](const std::string& name, std::size_t run, const std::string& value) {
    if (rows.try_emplace(name, runs.size()).second) order.push_back(name);
    std::string& cell = rows[name][run];
    cell += (cell.empty() ? "" : "; ") + value;
  };
  std::string head;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    head += "<th>" + label(runs[run], run);
    for (const auto& [name, value] : runs[run].facts()) add(name, run, value);
  }
  for (const bool policies : {false, true}) {
    const std::set<std::string> shown = flags_that_differ(runs, policies);
    for (std::size_t run = 0; run < runs.size(); ++run) {
      for (const auto& [name, value] : runs[run].manifest.settings) {
        if (runs[run].is_policy() == policies && shown.contains(name)) add("--" + name, run, value);
      }
    }
  }

  std::string body;
  for (const std::string& name : order) {
    body += "\n<tr><th>" + escape_html(name);
    for (const std::string& cell : rows[name]) body += "<td>" + escape_html(cell);
  }
  return fmt::format(R"(<div class="wide"><table><thead><tr><th>{}<tbody>{}</table></div>)", head,
                     body);
}

std::string ranking(const SweepTable& sweep) {
  std::string rows;
  for (const std::vector<std::string>& row : sweep.rows) {
    rows += "\n<tr>";
    for (const std::string& cell : row)
      rows += (&row == &sweep.rows.front() ? "<th>" : "<td>") + escape_html(cell);
  }
  return fmt::format(R"(<h2>{}</h2><div class="wide trials"><table>{}</table></div>)",
                     escape_html(sweep.name), rows);
}

/// Every figure that the runs were scored by, and first those that chose their best models.
std::vector<Curve> score_curves(std::span<const RunRecord> runs) {
  std::vector<std::string> names = metric_names();
  std::stable_partition(names.begin(), names.end(), [&](const std::string& name) {
    return std::ranges::any_of(
        runs, [&](const RunRecord& run) { return run.best && run.best->metric.name == name; });
  });
  std::vector<Curve> all;
  all.reserve(names.size());
  for (const std::string& name : names)
    all.push_back({metric_title(name), name == "mean_return" ? "rl" : "eval", name});
  return all;
}

std::string curves(std::span<const RunRecord> runs) {
  std::vector<Curve> all = score_curves(runs);
  std::set<std::string> logged;
  for (const RunRecord& run : runs) {
    for (const std::string& name : run.logged()) {
      if (logged.insert(name).second) all.push_back({name, "log", name});
    }
  }
  all.insert(all.end(), {{"Training loss", "train", "loss"},
                         {"Samples a second", "train", "samples_per_second"},
                         {"Environment steps trained a second", "rl", "trained_per_second"},
                         {"Staleness, in updates", "train", "staleness"},
                         {"Policy lag, in batches", "rl", "policy_lag"},
                         {"Rollouts in the queue", "rl", "queue_depth"},
                         {"Entropy of the policy", "train", "entropy"},
                         {"Step size", "train", "lr"}});
  std::string figures;
  for (const Curve& curve : all) {
    std::vector<Series> series;
    for (const RunRecord& run : runs) {
      series.push_back({run.name, series.size(), run.column(curve.table, "seconds"),
                        run.column(curve.table, curve.column)});
    }
    figures += line_chart(curve.title, kTime, series);
  }
  return figures;
}

std::string curves_by_steps(std::span<const Replicates> groups) {
  std::vector<Curve> all{{"Mean return, by steps", "rl", "mean_return"},
                         {"Greedy return, by steps", "eval", "greedy_return"}};
  std::set<std::string> told;
  for (const Replicates& group : groups) {
    for (const std::string& name : group.runs.front()->logged()) {
      if (told.insert(name).second) all.push_back({name + ", by steps", "log", name});
    }
  }
  std::string figures;
  for (const Curve& curve : all) {
    std::deque<MeanCurve> means;
    std::vector<Series> series;
    for (const Replicates& group : groups) {
      const MeanCurve& m = means.emplace_back(group.curve(curve.table, curve.column));
      series.push_back({group.name(), series.size(), m.steps, m.mean, m.low, m.high});
    }
    figures += line_chart(curve.title, "environment steps", series, true);
  }
  if (figures.empty()) return "";
  return fmt::format(
      "<h2>Means over seeds, within one standard deviation</h2><section>{}</section>\n", figures);
}

/// A bar for each worker, of these columns of its rows.
std::vector<Bar> bars_by_worker(const RunRecord& run, std::string_view noun,
                                const std::vector<std::string>& columns) {
  std::map<double, std::vector<double>> sums;
  const std::span<const double> workers = run.column("workers", "worker");
  for (std::size_t part = 0; part < columns.size(); ++part) {
    const std::span<const double> seconds = run.column("workers", columns[part]);
    for (std::size_t row = 0; row < std::min(workers.size(), seconds.size()); ++row) {
      sums.try_emplace(workers[row], columns.size()).first->second[part] += seconds[row];
    }
  }
  std::vector<Bar> bars;
  bars.reserve(sums.size());
  for (const auto& [worker, parts] : sums)
    bars.push_back({fmt::format("{} {}", noun, worker), parts});
  return bars;
}

std::string details(const RunRecord& run) {
  const std::string selected =
      density_chart("Who was selected when", kTime, run.column("selection", "seconds"),
                    run.column("selection", "client"));
  if (!run.is_policy()) {
    return share_chart("Where each worker's time went", {"computing", "waiting"},
                       bars_by_worker(run, "worker", {"compute_seconds", "wait_seconds"})) +
           selected;
  }
  Bar learners{"learners"};
  for (const char* column : {"learning_seconds", "learner_transfer_seconds", "starved_seconds"}) {
    const std::span<const double> seconds = run.column("rl", column);
    learners.parts.push_back(std::reduce(seconds.begin(), seconds.end()));
  }
  return share_chart("Where each actor's time went",
                     {"environment", "inference", "waiting for weights", "for a learner"},
                     bars_by_worker(run, "actor",
                                    {"environment_seconds", "inference_seconds", "transfer_seconds",
                                     "blocked_seconds"})) +
         share_chart("Where the learners' time went",
                     {"learning", "transfer", "waiting for rollouts"}, {learners}) +
         selected;
}

}  // namespace

std::string write_report(std::span<const RunRecord> runs, std::span<const SweepTable> sweeps,
                         std::span<const Replicates> policies) {
  std::string page(kHead);
  for (const SweepTable& sweep : sweeps) page += ranking(sweep);
  if (!sweeps.empty()) page += "<h2>The best trials, and any other runs</h2>";
  page += fmt::format("{}\n{}<h2>Curves</h2><section>{}</section>\n", comparison(runs),
                      curves_by_steps(policies), curves(runs));
  for (std::size_t run = 0; run < runs.size(); ++run) {
    page += fmt::format("<h2>{}</h2><section>{}</section>\n", label(runs[run], run),
                        details(runs[run]) + timeline(runs[run]));
  }
  return page + "</html>\n";
}

}  // namespace drover
