#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/history.h"
#include "drover/jobs/checkpoint/out_folder.h"
#include "drover/jobs/metrics/summary.h"

namespace drover {

/// The latest whole checkpoint of a run.
struct StoredRun {
  std::filesystem::path path;
  Manifest manifest;
  std::optional<std::string> warning;  ///< If a later one was damaged.
};

/// The files of one run, in --out.
class RunFolder : public OutFolder {
 public:
  explicit RunFolder(const std::filesystem::path& folder) : OutFolder(folder), history_(folder) {}

  std::filesystem::path checkpoint() const { return path() / "checkpoint.h5"; }
  std::filesystem::path events() const { return path() / "tensorboard"; }
  const History& history() const { return history_; }

  /// Nothing if there is no checkpoint. Throws if `read` finds none whole.
  std::optional<StoredRun> find_run(
      const std::function<Manifest(const std::filesystem::path&)>& read) const;
  /// Refuses a folder in which a new run would replace anything.
  void require_unused() const;

  // These two give nothing if their file is missing or unreadable.
  std::optional<StoredMetrics> read_metrics() const;
  std::optional<std::string> read_summary() const;

  // One of these two opens the folder. If it throws an InputError, nothing has changed.
  /// Writes the first checkpoint, and sets any earlier run aside.
  void start_run(const Manifest& manifest, const ModelWriter& model,
                 const std::vector<MetricsTable>& tables, const std::stop_token& stop);
  /// Makes `from` the latest checkpoint.
  void resume_run(const std::filesystem::path& from, const std::vector<MetricsTable>& tables);

  // These need the folder to be open.
  void write_checkpoint(const std::filesystem::path& file, const Manifest& manifest,
                        const ModelWriter& model, const std::vector<MetricsTable>& tables) const;
  void write_metrics(const std::vector<MetricsTable>& tables) const;
  /// Call it between checkpoints.
  void remove_unused_parts() const;

 protected:
  std::filesystem::path metrics() const { return path() / "metrics.h5"; }

 private:
  std::filesystem::path damaged() const { return path() / "checkpoint.h5.damaged"; }
  /// All that may be of the run, but for those of any OutFolder.
  Paths files() const;

  History history_;
};

/// The checkpoint that a user named, by itself or by its run folder.
std::filesystem::path checkpoint_at(const std::filesystem::path& path);

}  // namespace drover
