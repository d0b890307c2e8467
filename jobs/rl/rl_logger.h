#pragma once

#include <boost/circular_buffer.hpp>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/jobs/metrics/metrics_logger.h"
#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/rl/rl_plan.h"

namespace drover {

/// The metrics of reinforcement learning.
class RlLogger final : public MetricsLogger {
 public:
  using Lesson = wire::LearnerReport::Lesson;

  /// The episodes behind `mean_return`.
  static constexpr std::size_t kRecent = 100;

  RlLogger(const RlPlan& plan, Clock& clock, Console& console, const Manifest& start,
           const StoredMetrics& metrics);

  void note(const wire::ActorReport& report, std::span<const rl::Episode> episodes);
  void note(const wire::LearnerReport& report, std::span<const Lesson> lessons);
  /// Takes lines as Environments::take_info gives them.
  void note_info(const std::string& lines);
  void note_evaluation(Progress weights, std::span<const rl::Episode> episodes);
  /// Unless it is already further on.
  void advance(Progress progress);

  std::optional<double> mean_return() const;
  /// The same, once there have been enough episodes to trust it.
  std::optional<double> settled_return() const;

  /// Ends the rows that are open, and fills in what a resumed run goes on from.
  void save(Manifest& manifest);

  /// All but the status, the wall time and the bottleneck.
  Summary summary() const;
  static Metric metric() { return {"mean_return"}; }
  /// In this launch, by all the actors and by the learner that the others wait for.
  TimeSpent time_spent() const;

 private:
  Row position() const override { return {{"env_steps", real(progress().samples)}}; }
  void append_row(Row row, Progress from) override;
  void append_worker_rows() override;
  Figures info_means() const;
  void show_rate();
  double total(const std::string& column) const;

  const RlPlan& plan_;
  boost::circular_buffer<double> returns_;
  std::map<std::string, boost::circular_buffer<double>> info_;  // Of as many episodes, by name.
  Row row_;  // These two are reports added up, by the columns that they go to.
  std::vector<Row> actor_rows_;
  TimeSpent actors_time_;  // These two are of this launch.
  std::vector<TimeSpent> learners_time_;
  std::optional<double> greedy_return_;
  int tenths_shown_ = 0;
};

}  // namespace drover
