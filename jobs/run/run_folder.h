#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "drover/jobs/run/checkpoint.h"
#include "drover/jobs/run/history.h"
#include "drover/jobs/run/lease.h"
#include "drover/jobs/run/summary.h"

namespace drover {

/// The latest whole checkpoint of a run.
struct StoredRun {
  std::filesystem::path path;
  Manifest manifest;
  std::optional<std::string> warning;  ///< If a later one was damaged.
};

/// The files of one run, in --out.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)), history_(path_) {}

  std::filesystem::path checkpoint() const { return path_ / "checkpoint.h5"; }
  const History& history() const { return history_; }

  /// Refuses a folder that cannot be written, or that holds a run unless `may_hold_run`.
  void check(bool may_hold_run, bool for_sweep = false) const;
  /// Keeps other jobs out, if the folder exists. It makes none, so that a job which fails to start
  /// leaves nothing behind.
  void claim(const std::stop_token& stop);
  /// Nothing if there is no checkpoint. Throws if `read` finds none whole.
  std::optional<StoredRun> find_run(Manifest (*read)(const std::filesystem::path&)) const;

  // These three give nothing if their file is missing or unreadable.
  std::optional<StoredMetrics> read_metrics() const;
  std::optional<std::string> read_summary() const;
  /// The job that last claimed it and has not left, for people.
  std::optional<std::string> holder() const;

  std::filesystem::path events() const { return path_ / "tensorboard"; }

  /// Makes the folder and claims it, and removes the summary of an earlier launch: no summary means
  /// not ended. `resumed` becomes the latest checkpoint; if it is empty, the history is cleared.
  void open(const std::filesystem::path& resumed, const std::stop_token& stop);

  // These need the folder to be open.
  void write_checkpoint(const std::filesystem::path& path, const Manifest& manifest,
                        const ModelWriter& model, const std::vector<Table>& tables) const;
  void write_metrics(const std::vector<Table>& tables) const;
  void write_summary(const Summary& ending) const;

 private:
  std::filesystem::path lock() const { return path_ / "lock"; }
  std::filesystem::path metrics() const { return path_ / "metrics.h5"; }
  std::filesystem::path summary() const { return path_ / "summary.json"; }
  [[noreturn]] void refuse(const std::string& reason) const;

  std::filesystem::path path_;
  History history_;
  std::optional<Lease> lease_;
};

/// The checkpoint that a user named, by itself or by its run folder.
std::filesystem::path checkpoint_at(const std::filesystem::path& path);

}  // namespace drover
