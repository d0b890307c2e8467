#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "drover/jobs/run/checkpoint.h"
#include "drover/jobs/run/summary.h"

namespace drover {

/// The files of one run, in --out.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path checkpoint() const { return path_ / "checkpoint.h5"; }
  bool has_checkpoint() const;

  /// Refuses a folder that cannot be written, or that holds a run unless `may_hold_run`.
  /// It changes nothing, so that a job which fails to start leaves nothing behind.
  void check(bool may_hold_run) const;
  /// Makes the folder, and removes the summary of an earlier launch: no summary means not ended.
  void open() const;

  void write_metrics(const std::vector<Table>& tables) const;
  void write_summary(const Summary& ending) const;

 private:
  std::filesystem::path metrics() const { return path_ / "metrics.h5"; }
  std::filesystem::path summary() const { return path_ / "summary.json"; }
  [[noreturn]] void refuse(const std::string& reason) const;

  std::filesystem::path path_;
};

/// The checkpoint that a user named, by itself or by its run folder.
std::filesystem::path checkpoint_at(const std::filesystem::path& path);

/// The flags of the run in a folder; none if it holds no checkpoint.
Settings stored_settings(const std::filesystem::path& folder);

}  // namespace drover
