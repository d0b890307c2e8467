#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "drover/core/clock.h"

namespace drover {

/// What one start of a job has been seen to do in its --out.
class WatchedFolder {
 public:
  WatchedFolder(std::filesystem::path out, Seconds now);

  void look(Clock& clock);

  /// When it began to train, and when it last saved or else began.
  std::optional<Seconds> began() const { return began_; }
  std::optional<Seconds> saved() const { return saved_; }
  /// Since rank 0, which keeps changing its lock, last did. Or else since the start.
  Seconds silence(Seconds now) const { return now - last_beat_; }
  bool has_beaten() const { return has_beaten_; }
  /// Its own summary, once it has written one.
  const std::optional<std::string>& summary() const { return summary_; }

 private:
  struct Marks {
    std::filesystem::file_time_type opened, checkpoint, summary;
    std::optional<std::string> lock;
  };
  Marks marks() const;

  std::filesystem::path out_;
  Marks last_;
  Seconds last_beat_;
  bool has_beaten_ = false;
  std::optional<Seconds> began_, saved_;
  std::optional<std::string> summary_;
};

/// The step of a run's latest checkpoint, or the sum of those of a sweep's trials.
std::int64_t saved_step(const std::filesystem::path& out);

/// The trials of a sweep whose folders a launch's ranks hold.
std::size_t count_running_trials(const std::filesystem::path& out, const std::string& launch_id);

/// Removes the locks that a launch's ranks hold, so that any that live on fail before they write.
void revoke_locks(const std::filesystem::path& out, const std::string& launch_id);

}  // namespace drover
