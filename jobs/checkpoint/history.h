#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drover/jobs/metrics/metric.h"

namespace drover {

/// The checkpoints that a run folder keeps beside its latest: the last few, and the best; and the
/// parts of any of them.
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
  /// Adds a checkpoint, and forgets all but the last `count` up to its step. If those share a part,
  /// it also keeps the last that does not need it.
  void keep(const std::filesystem::path& checkpoint, std::int64_t step, std::size_t count) const;

  /// Makes the folder of parts, and returns a stem for the names of a new set, relative to the
  /// run's.
  std::string begin_parts(std::int64_t step) const;
  /// That folder, and the link to it through which the earlier checkpoints find their parts.
  std::vector<std::filesystem::path> part_folders() const {
    return {run_ / kParts, folder() / kParts};
  }
  /// Those that neither `latest` nor any other checkpoint needs. No set may be in the making.
  std::vector<std::filesystem::path> unused_parts(const std::filesystem::path& latest) const;

  std::filesystem::path best_file() const { return run_ / "best.h5"; }
  std::filesystem::path best_note() const { return folder() / "best.json"; }
  std::filesystem::path next_note() const { return folder() / "best.json.next"; }
  std::optional<Best> best() const;
  /// `write` replaces the best file. Wherever that is cut short, `best` describes the file there.
  void replace_best(const Best& best, const std::function<void()>& write) const;
  void forget_best() const;

 private:
  static constexpr const char* kParts = "checkpoint-parts";

  std::filesystem::path folder() const { return run_ / "checkpoints"; }
  std::optional<Best> read_note(const std::filesystem::path& path) const;
  std::optional<Best> pending_best() const;

  std::filesystem::path run_;
};

}  // namespace drover
