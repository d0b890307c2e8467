#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/core/hdf5.h"
#include "drover/jobs/metrics/lost_rank.h"
#include "drover/jobs/metrics/metrics_table.h"
#include "drover/jobs/runtime/settings.h"
#include "drover/optim/schedule.h"
#include "drover/workers/data/problem.h"

namespace drover {

/// What a checkpoint says that its model is.
struct ModelLabel {
  std::string torch;  ///< The equal torch.nn.Sequential; empty if there is none.
  std::string layers;
  std::string loss;
};

/// Everything in a checkpoint but its arrays and its metrics. docs/files.md has the layout.
struct Manifest {
  static constexpr std::int64_t kFormatVersion = 2;

  Settings settings;
  Problem problem;
  std::int64_t rows = 0;
  std::optional<std::int64_t> fingerprint;  ///< Of those rows.
  std::string split;   ///< What held-out rows were chosen by: "place", "contents", or empty.
  std::string spaces;  ///< Of the environment that a policy is for; empty for a supervised model.
  ModelLabel model;
  std::vector<std::string> state_names;

  Progress progress;
  std::vector<std::int64_t> positions;  ///< Each worker's batches so far.
  MetricsTable::Contents control;       ///< The state of whatever steers the run, by name.
  std::vector<LostRank> lost;
  Seconds train_seconds = 0;
  Seconds wall_seconds = 0;

  std::vector<std::filesystem::path> parts;  ///< Of the file that it was read from.
};

/// Adds the arrays to a file that has the groups `model` and `optimizer`.
using ModelWriter = std::function<void(const hdf5::Object& file)>;

/// The metrics go in too, so that a resumed run continues them from exactly this step.
void write_checkpoint(const std::filesystem::path& path, const Manifest& manifest,
                      const ModelWriter& model, const std::vector<MetricsTable>& metrics);
/// For a writer, so that a broken model does not replace a good one.
void require_finite(std::span<const float> values, std::int64_t step);

/// For a file that is damaged, or is no checkpoint.
class DamageError : public InputError {
 public:
  DamageError(const std::filesystem::path& path, std::string_view cause);
  const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

// Readers throw that, or a plain InputError for a file that is newer than this program.
void read_checkpoint(const std::filesystem::path& path,
                     const std::function<void(const hdf5::Object& file)>& read);
/// Reads the whole file and its parts, and checks their checksums.
Manifest verify_checkpoint(const std::filesystem::path& path);
/// Likewise, but of the parts it only checks that they are there.
Manifest verify_own_file(const std::filesystem::path& path);
/// Throws a DamageError, as for the checkpoint at `path`.
void verify_part_of(const std::filesystem::path& path, const std::filesystem::path& part);
/// As verify_own_file unless that would take long, for a rank that the others cannot yet hear.
Manifest glance_at_checkpoint(const std::filesystem::path& path);
Manifest read_manifest(const std::filesystem::path& path);
/// Refuses a checkpoint of `drover run`, whose model only its script can make.
void require_built_in_model(const std::filesystem::path& path, const Settings& stored);
StoredMetrics read_metrics(const std::filesystem::path& path);

}  // namespace drover
