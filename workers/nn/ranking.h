#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "drover/core/device.h"

namespace drover {

/// How the rows of two classes are ordered by their logits, for the area under the ROC curve.
/// Logits that agree to 12 bits count as tied, which keeps it small enough to send and to add up.
class Ranking {
 public:
  struct Bin {
    std::int64_t level;
    std::int64_t negatives;
    std::int64_t positives;
  };

  /// Each row has one logit, or one for each class. It waits for the device.
  void add(Device& device, ConstFloats outputs, std::span<const float> targets);
  void add(std::span<const Bin> bins);

  /// Rising.
  std::span<const Bin> bins();
  /// Nothing, unless it has rows of both classes.
  std::optional<double> auc();

 private:
  void merge_if_large();

  std::vector<Bin> bins_;
  std::size_t merged_ = 0;  // The first bins, which are sorted and distinct.
  std::vector<float> logits_;
};

}  // namespace drover
