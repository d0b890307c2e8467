#pragma once

#include <optional>

#include "drover/jobs/plan.h"
#include "drover/jobs/run/checkpoint.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/jobs/run/tensors.h"
#include "drover/optim/local_step_control.h"
#include "drover/workers/select/speeds.h"

namespace drover {

/// In Manifest::control.
inline constexpr const char* kLocalStepsState = "local_steps";

/// The state that a launch begins from: a checkpoint's, or a new run's.
struct StartingPoint {
  Manifest manifest;
  ModelArrays arrays;  ///< Of a dense model.
  StoredMetrics metrics;
  std::vector<ClientSpeed> speeds;  ///< Of logical clients.
  SelectorState selector;           ///< Empty to start it afresh.
  bool resumed = false;
  bool same_workers = false;                    ///< So their own state carries over.
  std::optional<LocalStepControl> local_steps;  ///< If they adapt.
};

/// Refuses to continue `stored` with another model, other data or another optimizer, and names the
/// difference.
void require_same_run(const Manifest& stored, const Plan& plan);

/// The workers' positions, if `stored` had workers that went through the data in the same way.
std::optional<std::vector<std::int64_t>> resumable_positions(const Manifest& stored,
                                                             const Plan& plan);

StartingPoint find_starting_point(const Plan& plan, const std::optional<Manifest>& stored);

}  // namespace drover
