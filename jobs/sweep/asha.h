#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "drover/jobs/metrics/sweep_record.h"

namespace drover {

/// Asynchronous successive halving (Li et al., 2020), in the form that stops trials: a setting goes
/// on if it is among the best 1 / `reduction` of those that have reached the rung so far.
///
/// A setting's score is the mean of its replicates, so a trial pauses at a rung until the others
/// have reached it too. They then all go on, or all stop.
class Asha {
 public:
  /// Trials that were paused, and may go on.
  using Released = std::vector<std::size_t>;

  /// It keeps the standings of `board`, which must outlive it, up to date.
  explicit Asha(SweepRecord& record);

  /// The trial itself goes on only if it is among those that are returned.
  Released reach_rung(std::size_t trial, std::size_t rung, const Standing& standing);
  Released end_trial(std::size_t trial, const Standing& standing);

 private:
  Released settle(std::size_t setting);
  /// Greater is better. Nothing while a replicate is still on its way there.
  std::optional<double> merit_at(std::size_t setting, std::size_t rung) const;
  /// Returns false if the setting was entered at this rung before.
  bool enter(std::size_t setting, std::size_t rung, double merit);
  bool passes(std::size_t setting, std::size_t rung, double merit);

  SweepRecord& record_;
  std::vector<SweepRecord::Replicates> settings_;
  std::vector<std::size_t> setting_of_;                    // By trial.
  std::vector<std::vector<double>> merits_;                // By rung, rising.
  std::set<std::pair<std::size_t, std::size_t>> entered_;  // Settings and rungs.
};

}  // namespace drover
