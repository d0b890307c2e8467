#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "drover/core/background.h"
#include "drover/jobs/config.h"
#include "drover/jobs/console.h"
#include "drover/jobs/run/lease.h"
#include "drover/jobs/sweep/scoreboard.h"
#include "drover/ps/node.h"

namespace drover {

/// Runs a sweep from rank 0: hands trials to idle groups, rules on them at each rung, and keeps the
/// sweep's folder.
class Director final : public Role {
 public:
  struct Ending {
    Status status;
    std::string summary;
    std::optional<Error> error;  ///< If no trial has a score.
  };

  /// Claims --out, and finds there any sweep to resume. It blocks, so make it in a task.
  Director(Node& node, Console& console, const Config& config, std::optional<Scoreboard> asked,
           std::vector<std::vector<int>> groups);

  const Scoreboard& board() const { return board_; }

  /// Sets the groups to work. They are sent wire::EndSweep once all are idle for good.
  void begin();
  void handle(Message message) override;

  /// Writes the results. It blocks, and uses HDF5, so this rank must be running no trial.
  Ending conclude();

 private:
  void adopt(std::optional<Scoreboard> asked);
  void clear_folder() const;
  void employ(std::size_t group);
  void save();

  Node& node_;
  Console& console_;
  const Config& config_;
  std::vector<std::vector<int>> groups_;
  Seconds launched_;
  std::optional<Lease> lease_;
  Scoreboard board_;
  std::deque<std::size_t> waiting_;
  std::size_t idle_ = 0;
  std::size_t refused_ = 0;  // Trials that failed for their flags or their input.
  Background writer_;
};

}  // namespace drover
