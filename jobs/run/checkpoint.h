#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/jobs/run/settings.h"
#include "drover/jobs/run/table.h"
#include "drover/optim/schedule.h"
#include "drover/workers/nn/model.h"

namespace drover {

/// Everything in a checkpoint but its arrays and its metrics. docs/files.md has the layout.
struct Manifest {
  static constexpr std::int64_t kFormatVersion = 1;

  Settings settings;
  Problem problem;
  std::int64_t rows = 0;
  std::string torch;  ///< Identifies the architecture.
  std::vector<std::string> state_names;
  Progress progress;
  std::vector<std::int64_t> positions;  ///< Each worker's batches so far.
  Seconds train_seconds = 0;
  Seconds wall_seconds = 0;
};

/// Flat vectors: the weights, then the optimizer's arrays in the order of their names.
using ModelArrays = std::vector<std::vector<float>>;
using StoredMetrics = std::map<std::string, Table::Contents>;

/// The metrics go in too, so that a resumed run continues them from exactly this step.
void write_checkpoint(const std::filesystem::path& path, const Manifest& manifest,
                      const Model& model, const ModelArrays& arrays,
                      const std::vector<Table>& metrics);

// Readers throw an InputError for a file that is damaged, foreign or newer than this program.

Manifest read_manifest(const std::filesystem::path& path);
StoredMetrics read_metrics(const std::filesystem::path& path);
/// Fills `arrays`, which already have their number and their length.
void read_arrays(const std::filesystem::path& path, const Model& model,
                 const std::vector<std::string>& state_names, ModelArrays& arrays);

}  // namespace drover
