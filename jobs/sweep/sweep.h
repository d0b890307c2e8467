#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/runtime/job.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/jobs/sweep/sweep_config.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// How a group of ranks runs jobs by itself.
class TrialRunner : Immovable {
 public:
  virtual ~TrialRunner() = default;

  /// Every rank calls it once. Those with the same `group` are ordered by `place`.
  virtual void join(int group, int place) = 0;

  /// Every rank of the group calls it, with the command and its flags. After a lost rank, no other
  /// call may follow.
  virtual Outcome run(const std::string& command, const Settings& flags,
                      const JobContext& context) = 0;
};

struct SweepOutcome {
  std::string summary;  ///< On rank 0, as a line of JSON.
  bool interrupted = false;
  std::optional<Error> error;
};

/// Runs one rank's part in a sweep. `arguments` are the whole command's.
SweepOutcome sweep(Transport& transport, Clock& clock, const SweepConfig& config,
                   const std::vector<std::string>& arguments, const JobContext& context,
                   TrialRunner& runner);

}  // namespace drover
