#pragma once

#include <functional>
#include <optional>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/tensors.h"
#include "drover/jobs/runtime/config.h"
#include "drover/optim/local_step_control.h"
#include "drover/workers/select/selector.h"
#include "drover/workers/select/speeds.h"

namespace drover {

/// In Manifest::control.
inline constexpr const char* kLocalStepsState = "local_steps";

/// The state that a launch begins from: a checkpoint's, or a new run's.
struct StartingPoint {
  Manifest manifest;
  ModelArrays arrays;          ///< Of a dense model,
  std::vector<float> buffers;  ///< as are these, which the coordinator keeps up to date.
  StoredMetrics metrics;
  std::vector<ClientSpeed> speeds;              ///< Of logical clients.
  SelectorState selector;                       ///< Empty to start it afresh.
  std::filesystem::path resumed_from;           ///< Empty for a new run.
  bool same_workers = false;                    ///< So their own state carries over.
  std::optional<LocalStepControl> local_steps;  ///< If they adapt.

  bool resumed() const { return !resumed_from.empty(); }

  /// Fills `arrays` and `buffers`, and `metrics` and `selector` too if a run is resumed. A new
  /// one's weights are those of --init-from, or else `initialise` makes them. `model` is null for a
  /// table. The arrays of a checkpoint in parts are left for the servers to read.
  void read(const TrainingConfig& config, const Model* model, std::size_t size,
            const std::function<void(std::span<float>)>& initialise);
  /// For when they cannot.
  void read_whole_arrays(const std::filesystem::path& checkpoint, const Model& model,
                         std::size_t size);

 private:
  void make_arrays(std::size_t size);
};

}  // namespace drover
