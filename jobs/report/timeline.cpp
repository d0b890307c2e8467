#include "drover/jobs/report/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "drover/jobs/checkpoint/pause_log.h"
#include "drover/jobs/report/chart.h"

namespace drover {
namespace {

enum Activity : std::uint8_t { kComputing, kWaiting, kSaving, kRestarting };

/// A time in which nothing was trained, at some seconds of training.
struct Gap {
  Seconds at, length;
  Activity activity;
};

std::vector<Gap> gaps_of(const RunRecord& run) {
  std::vector<Gap> gaps;
  if (const auto found = run.manifest.control.find(kPausesState);
      found != run.manifest.control.end()) {
    for (std::size_t i = 0; i + 1 < found->second.size(); i += 2)
      gaps.push_back({found->second[i], found->second[i + 1], kSaving});
  }
  for (const Restart& restart : run.restarts)
    gaps.push_back({restart.train_seconds, restart.lost_seconds, kRestarting});
  std::ranges::stable_sort(gaps, {}, &Gap::at);
  return gaps;
}

/// The share of the time that a row of the table `workers` spent at work.
double busy_share(const RunRecord& run, std::size_t row) {
  const auto sum = [&](std::initializer_list<const char*> names) {
    double total = 0;
    for (const char* name : names) {
      const std::span<const double> seconds = run.column("workers", name);
      total += row < seconds.size() ? seconds[row] : 0;
    }
    return total;
  };
  const double busy = sum({"compute_seconds", "environment_seconds", "inference_seconds"});
  return busy > 0 ? busy / (busy + sum({"wait_seconds", "transfer_seconds", "blocked_seconds"}))
                  : 0;
}

/// A lane for each process, and a colour for each of the functions that took longest.
std::string task_timeline(const RunRecord& run, const TaskRecord& record) {
  constexpr std::size_t kMostColours = 7;
  const std::vector<FunctionTotal> totals = run.function_totals();
  std::vector<std::string> names;
  std::vector<std::size_t> colours(record.functions.size(), kMostColours);
  for (const FunctionTotal& total :
       std::span(totals).first(std::min(totals.size(), kMostColours))) {
    colours[total.function] = names.size();
    names.push_back(record.functions[total.function]);
  }
  if (totals.size() > kMostColours) names.emplace_back("others");

  std::map<std::pair<double, double>, TimelineLane> lanes;
  for (const Figures& span : run.task_spans()) {
    TimelineLane& lane = lanes[{span.at("host"), span.at("process")}];
    lane.name = fmt::format("{}:{}", span.at("host"), span.at("process"));
    lane.bands.push_back({span.at("start"), span.at("seconds"),
                          colours[static_cast<std::size_t>(span.at("function"))]});
  }
  std::vector<TimelineLane> ordered;
  ordered.reserve(lanes.size());
  for (auto& [place, lane] : lanes) ordered.push_back(std::move(lane));
  return timeline_chart("Timeline of the tasks, by host and process", names, ordered, {});
}

}  // namespace

std::string describe_goodput(const RunRecord& run) {
  std::map<Activity, Seconds> spent;
  for (const Gap& gap : gaps_of(run)) spent[gap.activity] += gap.length;
  const Seconds trained = run.latest("train", "seconds").value_or(0);
  if (!(trained > 0)) return "";
  return fmt::format("{:.1f}%, with {:.3g} s of saving and {:.3g} s lost to {}",
                     100 * trained / (trained + spent[kSaving] + spent[kRestarting]),
                     spent[kSaving], spent[kRestarting],
                     counted(std::ssize(run.restarts), "restart"));
}

std::string timeline(const RunRecord& run) {
  if (run.tasks) return task_timeline(run, *run.tasks);
  const std::vector<Gap> gaps = gaps_of(run);
  std::vector<Band> bands;
  Seconds idle = 0;
  for (const Gap& gap : gaps) {
    bands.push_back({gap.at + idle, gap.at + idle + gap.length, gap.activity});
    idle += gap.length;
  }
  const auto elapsed = [&](Seconds trained) {
    const auto after = std::ranges::lower_bound(gaps, trained, {}, &Gap::at);
    return after == gaps.begin() ? trained
                                 : trained - after[-1].at + bands[after - gaps.begin() - 1].to;
  };

  const std::span<const double> workers = run.column("workers", "worker");
  const std::span<const double> seconds = run.column("workers", "seconds");
  std::map<double, TimelineLane> lanes;
  for (std::size_t row = 0; row < std::min(workers.size(), seconds.size()); ++row) {
    TimelineLane& lane = lanes[workers[row]];
    lane.name = fmt::format("{} {}", run.is_policy() ? "actor" : "worker", workers[row]);
    lane.spells.push_back({elapsed(seconds[row]), busy_share(run, row)});
  }
  std::vector<TimelineLane> ordered;
  ordered.reserve(lanes.size());
  for (auto& [worker, lane] : lanes) ordered.push_back(std::move(lane));
  return timeline_chart("Timeline", {"computing", "waiting", "saving", "restarting"}, ordered,
                        bands);
}

}  // namespace drover
