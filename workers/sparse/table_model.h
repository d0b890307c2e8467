#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/ps/net/keys.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/nn/architecture.h"
#include "drover/workers/nn/parameter.h"

namespace drover {

/// The dense layers over a table's embeddings. Their weights are one flat vector, which is cut into
/// the factors of some rows of the table. Every batch has those rows, so both parts share each push
/// and checkpoint.
struct DenseDesign {
  /// No column of numbers has a place as far as this.
  static constexpr Key kFirstKey = Key{1} << 47U;

  std::size_t fields;
  std::size_t numbers;
  /// Whether `top` takes the embeddings' dot products, as in DLRM, or the embeddings themselves.
  bool pairs;
  Architecture top;
  std::optional<Architecture> bottom;  ///< DLRM's, which makes an embedding of the numbers.
  std::size_t bottom_offset = 0;       ///< In the flat vector.
  std::size_t rows = 0;
  std::vector<Parameter> parameters;
};

/// A model whose weights are a table with a row for each feature. The bias is the row of a feature
/// that is 1 in every sample.
///
/// A linear model's row has a weight for each output. A factorization machine (Rendle, 2010) has
/// one output, and its row is a weight w and factors v:
///   y = sum of w_i x_i,  plus the sum over pairs i < j of (v_i . v_j) x_i x_j.
/// DeepFM (Guo et al., 2017) adds dense layers over the same factors. DLRM (Naumov et al., 2019)
/// and an MLP have only such layers, and so their rows have only factors.
struct TableModel {
  std::size_t outputs = 1;
  std::size_t factors = 0;
  LossKind loss = LossKind::squared_error;
  bool bias = true;
  bool has_linear_part = true;
  std::size_t numbers = 0;  ///< The entries that every row starts with, if its data is columns.
  std::optional<DenseDesign> dense;

  /// Fits a --model to a problem.
  static TableModel design(std::string_view model, const Problem& problem, bool bias);

  std::size_t width() const { return (has_linear_part ? outputs : 0) + factors; }
  /// As Problem's.
  std::size_t target_stride() const { return (loss == LossKind::cross_entropy ? 1 : outputs) + 1; }
  std::size_t dense_rows() const { return dense ? dense->rows : 0; }
  /// "a table with 1 weight and 8 factors for each key"
  std::string describe() const;
  /// What fills a zeroed row with the weights to start from; null if those are zeros.
  std::function<void(Key key, std::span<float> row)> initialiser(std::uint64_t seed) const;
};

}  // namespace drover
