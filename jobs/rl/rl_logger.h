#pragma once

#include <boost/circular_buffer.hpp>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/jobs/metrics/selection_record.h"
#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/rl/impala_plan.h"

namespace drover {

/// Turns what actors and learners report into the tables of metrics and the lines on the console.
class RlLogger {
 public:
  using Lesson = wire::LearnerReport::Lesson;

  /// The episodes behind `mean_return`.
  static constexpr std::size_t kRecent = 100;

  RlLogger(const ImpalaPlan& plan, Clock& clock, Console& console, const Manifest& start,
           const StoredMetrics& metrics);

  /// Training time runs between these two.
  void begin();
  void end();

  void note(const wire::ActorReport& report, std::span<const rl::Episode> episodes);
  void note(const wire::LearnerReport& report, std::span<const Lesson> lessons);
  void note(const Selected& selected);

  Progress progress() const { return progress_; }
  std::optional<double> mean_return() const;
  /// The same, once there have been enough episodes to trust it.
  std::optional<double> settled_return() const;

  /// Ends the rows that are open, and fills in what a resumed run goes on from.
  void save(Manifest& manifest);
  const std::vector<MetricsTable>& tables() const { return tables_; }
  /// All but the status, the wall time and the bottleneck.
  Summary summary() const;
  static Metric metric() { return {"mean_return"}; }
  /// In this launch, by all the actors and by the learner that the others wait for.
  TimeSpent time_spent() const;

 private:
  /// Reports added up, by the columns that they go to.
  using Sums = std::map<std::string, double>;

  Seconds train_seconds() const;
  Sums when() const;
  void close_row();
  void close_actor_rows();
  void show_progress();
  double total(const std::string& column) const;

  const ImpalaPlan& plan_;
  Clock& clock_;
  Console& console_;
  std::vector<MetricsTable> tables_;
  boost::circular_buffer<double> returns_;

  Progress progress_;
  Seconds launch_seconds_;
  Seconds began_ = kNever;
  Seconds ended_ = kNever;

  Sums row_;
  TimeSpent actors_time_;  // These two are of this launch.
  std::vector<TimeSpent> learners_time_;
  Progress row_start_;
  Seconds row_start_seconds_;
  std::vector<Sums> actor_rows_;
  Seconds actor_rows_start_;
  int tenths_shown_ = 0;
};

}  // namespace drover
