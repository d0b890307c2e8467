#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "drover/ps/net/keys.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/nn/loss.h"

namespace drover {

/// A model whose weights are a table with a row for each feature. The bias is the row of a feature
/// that is 1 in every sample.
///
/// A linear model's row has a weight for each output. A factorization machine (Rendle, 2010) has
/// one output, and its row is a weight w and factors v:
///   y = sum of w_i x_i,  plus the sum over pairs i < j of (v_i . v_j) x_i x_j.
struct TableModel {
  std::size_t outputs = 1;
  std::size_t factors = 0;
  LossKind loss = LossKind::squared_error;
  bool bias = true;

  /// Fits a --model that is linear, or fm:K, to a problem.
  static TableModel design(std::string_view model, const Problem& problem, bool bias);

  std::size_t width() const { return outputs + factors; }
  /// "a table with 1 weight and 8 factors for each key"
  std::string describe() const;
  /// Fills a zeroed row with the weights to start from.
  void initialise(std::uint64_t seed, Key key, std::span<float> row) const;
};

}  // namespace drover
