#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "drover/core/device.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/nn/ranking.h"
#include "drover/workers/nn/score.h"

namespace drover {

/// What is measured of a problem's held-out rows: loss, and then accuracy and perhaps auc, or else
/// mse, mae and r2.
std::vector<std::string> figure_names(const Problem& problem);

/// Works out those figures. It keeps what a Score does not, in a form that adds up over workers.
class Assessment {
 public:
  /// The problem must outlive it.
  explicit Assessment(const Problem& problem);

  /// Takes a batch's outputs, with targets as Problem::targets gives them. It may wait for the
  /// device.
  void add(Device& device, ConstFloats outputs, std::span<const float> targets);

  /// All that it knows, for another to `merge`.
  std::vector<double> sums() { return regresses_ ? residuals_ : ranking_.sums(); }
  void merge(std::span<const double> sums);

  /// By name. `score` is of the same rows. One that these rows cannot give is NaN.
  std::vector<std::pair<std::string, double>> figures(const Score& score);

 private:
  /// The weighted sums that it keeps for each numeric label, whose origin is its training mean.
  enum Sum : std::uint8_t { kLabel, kSquaredLabel, kAbsoluteError, kSquaredError, kSums };

  void rank(std::span<const float> logits, std::span<const float> target);
  void add_residuals(std::span<const float> outputs, std::span<const float> target);
  double mean_of(Sum sum, double weight) const;
  double r2(double weight) const;

  const Problem& problem_;
  bool regresses_;
  Ranking ranking_;
  std::vector<double> residuals_;  // [label, Sum]
  std::vector<float> outputs_;
};

}  // namespace drover
