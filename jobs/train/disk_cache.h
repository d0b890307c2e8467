#pragma once

#include <filesystem>
#include <string>

#include "drover/jobs/train/train_config.h"
#include "drover/workers/data/readers/source.h"

namespace drover {

/// Keeps a worker's parsed rows in $TMPDIR, for the next time that drover launch starts the same
/// command. Outside such a launch it keeps nothing.
class DiskCache {
 public:
  explicit DiskCache(int worker);

  /// As load_splits does. All the workers call it together.
  Splits load(const TrainConfig& config, const Share& share) const;
  /// Once the job will not be started again.
  void discard() const;

 private:
  std::filesystem::path path_;
};

}  // namespace drover
