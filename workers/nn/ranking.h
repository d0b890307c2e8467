#pragma once

#include <optional>
#include <span>
#include <vector>

namespace drover {

/// How the rows of two classes are ordered by their logits, for the area under the ROC curve.
/// Logits that agree to 12 bits count as tied, which keeps it small enough to send and to add up.
class Ranking {
 public:
  void add(float logit, bool positive, double weight);

  /// All that it knows, for another to `merge`.
  std::vector<double> sums();
  void merge(std::span<const double> sums);

  /// Nothing, unless it has rows of both classes.
  std::optional<double> auc();

 private:
  struct Bin {
    double level;
    double negatives;
    double positives;
  };

  void add(Bin bin);
  /// Rising.
  std::span<const Bin> bins();

  std::vector<Bin> bins_;
  std::size_t merged_ = 0;  // The first bins, which are sorted and distinct.
};

}  // namespace drover
