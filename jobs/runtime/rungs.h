#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace drover {

struct Summary;

/// Points on a run's way at which it must be allowed to go on. One that is not ends as if it had
/// been interrupted.
struct Rungs {
  std::vector<double> shares;  ///< Of the run's length, rising.
  /// It may block. The summary has the model's quality at that point.
  std::function<bool(std::size_t review, const Summary& so_far)> allows;
  bool need_train_loss = false;
  /// Told, on any thread, if the run is failing for its folder and not for its settings.
  std::function<void()> cannot_write;

  /// The first that lies ahead, or their count.
  std::size_t after(double share) const {
    return std::ranges::upper_bound(shares, share) - shares.begin();
  }
};

}  // namespace drover
