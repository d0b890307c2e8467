#include "drover/jobs/report/replicates.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "drover/jobs/metrics/event_log.h"
#include "drover/jobs/runtime/job.h"

namespace drover {
namespace {

using Points = std::map<double, double>;

Points points_of(const RunRecord& run, const std::string& table, const std::string& column) {
  const std::span<const double> steps = run.column(table, "env_steps");
  const std::span<const double> values = run.column(table, column);
  Points points;
  for (std::size_t row = 0; row < std::min(steps.size(), values.size()); ++row) {
    if (std::isfinite(steps[row] + values[row])) points[steps[row]] = values[row];
  }
  return points;
}

double interpolate(const Points& points, double x) {
  const auto after = points.lower_bound(x);
  if (after == points.begin()) return after->second;
  const auto before = std::prev(after);
  return std::lerp(before->second, after->second,
                   (x - before->first) / (after->first - before->first));
}

}  // namespace

std::string Replicates::name() const {
  if (runs.size() == 1) return runs.front()->name;
  return fmt::format("{} ({} seeds)", runs.front()->name, runs.size());
}

MeanCurve Replicates::curve(const std::string& table, const std::string& column) const {
  std::vector<Points> all;
  double first = 0;
  double last = std::numeric_limits<double>::infinity();
  for (const RunRecord* run : runs) {
    const Points& points = all.emplace_back(points_of(*run, table, column));
    if (points.empty()) return {};
    first = std::max(first, points.begin()->first);
    last = std::min(last, points.rbegin()->first);
  }

  constexpr int kIntervals = 100;
  const auto count = static_cast<double>(all.size());
  MeanCurve curve;
  for (int i = 0; first <= last && i <= kIntervals; ++i) {
    const double x = std::min(last, std::round(std::lerp(first, last, 1.0 * i / kIntervals)));
    double mean = 0;
    double squares = 0;
    for (const Points& points : all) mean += interpolate(points, x) / count;
    for (const Points& points : all) squares += std::pow(interpolate(points, x) - mean, 2);
    const double deviation = count > 1 ? std::sqrt(squares / (count - 1)) : 0;
    curve.steps.push_back(x);
    curve.mean.push_back(mean);
    curve.low.push_back(mean - deviation);
    curve.high.push_back(mean + deviation);
  }
  return curve;
}

std::vector<Replicates> group_replicates(std::span<const RunRecord> runs) {
  std::vector<Replicates> groups;
  std::map<Settings, std::size_t> places;
  std::map<Settings, int> repeats;  // Runs with the same seed are no replicates of each other.
  for (const RunRecord& run : runs) {
    if (!run.is_policy()) continue;
    Settings shared = training_jobs().at("rl").flags().inherit({}, run.manifest.settings);
    for (const char* flag : {"init-from", "learners"})
      shared[flag] = setting(run.manifest.settings, flag);
    const int repeat = repeats[shared]++;
    shared["seed"] = std::to_string(repeat);
    const auto [place, first] = places.try_emplace(shared, groups.size());
    if (first) groups.emplace_back();
    groups[place->second].runs.push_back(&run);
  }
  return groups;
}

void write_events(std::span<const Replicates> groups, const std::filesystem::path& folder) {
  for (std::size_t index = 0; index < groups.size(); ++index) {
    std::vector<Column> columns;
    for (const char* name :
         {"step", "seconds", "mean_return", "mean_return_low", "mean_return_high"})
      columns.push_back({name, "", columns::kReal, Column::Merge::last});
    const MeanCurve curve = groups[index].curve("rl", "mean_return");
    std::vector<MetricsTable> tables{{"seeds", columns, 2 * curve.steps.size() + 16}};
    for (std::size_t i = 0; i < curve.steps.size(); ++i) {
      tables.front().append({{"step", curve.steps[i]},
                             {"seconds", 0},
                             {"mean_return", curve.mean[i]},
                             {"mean_return_low", curve.low[i]},
                             {"mean_return_high", curve.high[i]}});
    }
    const std::filesystem::path run =
        weakly_canonical(std::filesystem::path(groups[index].runs.front()->name));
    const auto own = folder / fmt::format("{}-{}", index + 1, run.filename().string());
    std::error_code ignored;  // Writing names the fault.
    create_directories(own, ignored);
    EventLog(own, -1).append(tables);
  }
}

}  // namespace drover
