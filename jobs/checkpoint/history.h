#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "drover/jobs/metrics/metric.h"

namespace drover {

/// The checkpoints that a run folder keeps beside its latest: the last few, and the best.
class History {
 public:
  struct Best {
    std::int64_t step;
    Metric metric;  ///< The one that chose it.
    Figures figures;
  };

  explicit History(std::filesystem::path run) : run_(std::move(run)) {}

  /// By step, the latest first.
  std::map<std::int64_t, std::filesystem::path, std::greater<>> files() const;
  /// Adds a checkpoint, and forgets all but the last `count` up to its step.
  void keep(const std::filesystem::path& checkpoint, std::int64_t step, std::size_t count) const;

  std::filesystem::path best_file() const { return run_ / "best.h5"; }
  std::filesystem::path best_note() const { return folder() / "best.json"; }
  std::filesystem::path next_note() const { return folder() / "best.json.next"; }
  std::optional<Best> best() const;
  /// `write` replaces the best file. Wherever that is cut short, `best` describes the file there.
  void replace_best(const Best& best, const std::function<void()>& write) const;
  void forget_best() const;

 private:
  std::filesystem::path folder() const { return run_ / "checkpoints"; }
  std::optional<Best> read_note(const std::filesystem::path& path) const;
  std::optional<Best> pending_best() const;

  std::filesystem::path run_;
};

}  // namespace drover
