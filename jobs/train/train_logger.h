#pragma once

#include <optional>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/metrics/push_logger.h"
#include "drover/jobs/train/plan.h"

namespace drover {

/// The metrics of supervised training.
class TrainLogger final : public PushLogger {
 public:
  TrainLogger(const Plan& plan, Clock& clock, Console& console, const Manifest& start,
              const StoredMetrics& metrics);

  using PushLogger::note;
  void note(const Quality& quality);
  /// For pushes whose reports will never come.
  void note_unreported(Progress progress) { set_progress(progress); }
  void note_virtual_seconds(Seconds now) { virtual_seconds_ = now; }

  /// Those since the one that was best by the plan's metric.
  std::int64_t evaluations_since_best() const;
  /// All but the status and the wall time.
  Summary summary() const;

 private:
  Row position() const override;
  double lr_after(Progress progress) const override {
    return plan_.hyperparameters.schedule.after(progress);
  }
  void show_rate() override;

  const Plan& plan_;
  std::optional<Seconds> virtual_seconds_;
  Quality quality_;
  std::int64_t quality_step_ = -1;
};

}  // namespace drover
