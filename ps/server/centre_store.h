#pragma once

#include <vector>

#include "drover/ps/server/dense_store.h"

namespace drover {

namespace wire {

/// Before a push to a CentreStore. The payload is doubles: the push's rows for each centre, and
/// then the model's counts as the worker read them.
struct ClusterCounts {
  static constexpr Kind kKind{Channel::server, 21};
  std::int64_t worker;
};

}  // namespace wire

/// One range of a k-means model: the centres as [feature, centre], and then a count for each. A
/// push is the sum over each centre's rows of (centre - row), over the push's samples. Dividing a
/// round's sum by its count moves the centre to those rows' mean, and one that has no rows stays.
class CentreStore final : public DenseStore {
 public:
  struct Clusters {
    std::size_t features;
    Range counts;  ///< In the model.
    /// The mean is also of all earlier rounds' rows, as in Sculley's mini-batch k-means.
    bool remembers;
  };

  /// The options' rule must be plain SGD with a step size of 1.
  CentreStore(Node& node, const Options& options, const Clusters& clusters);

  void combine(std::span<const Term> terms) override;
  void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) override;
  void obey(const Message& message) override;

 private:
  Range range_;
  Clusters clusters_;
  std::vector<std::vector<double>> told_;  // By worker.
  std::vector<double> now_, before_;       // The round's counts, and the model's.
  std::vector<float> step_;
};

}  // namespace drover
