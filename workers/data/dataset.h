#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <stop_token>
#include <string_view>
#include <vector>

#include "drover/core/range.h"
#include "drover/workers/shape.h"

namespace drover {

enum class Storage : std::uint8_t {
  bytes,   ///< Dense, and divided by 255 on the way into a batch.
  floats,  ///< Dense.
  sparse,  ///< Compressed rows. A feature's index is its column.
};

inline constexpr float kByteScale = 1.0F / 255;

/// One worker's rows, in the form that they came in.
struct Dataset {
  Storage storage = Storage::floats;
  Shape shape;
  std::vector<double> labels;  ///< The user's own, one for each row.

  std::vector<std::uint8_t> bytes;
  std::vector<float> values;
  std::vector<std::uint32_t> columns;
  std::vector<std::uint64_t> starts;  ///< Sparse row r is [starts[r], starts[r + 1]).

  std::size_t rows() const { return labels.size(); }
  /// Where a row lies in `bytes`, or in `values` and `columns`.
  Range span_of(std::size_t row) const {
    return storage == Storage::sparse ? Range{starts[row], starts[row + 1]}
                                      : Range{row * shape.size(), (row + 1) * shape.size()};
  }
  /// What it occupies, counting each row's target and place in the shuffle.
  double memory() const;
  /// Makes sparse rows `width` wide. A feature beyond that has no weight, and is dropped.
  void set_width(std::size_t width);
};

/// The rows that one worker keeps. They are dealt in turn, so that a file sorted by label still
/// gives every worker some of each.
struct Share {
  std::size_t index = 0;
  std::size_t count = 1;
  double memory = std::numeric_limits<double>::infinity();  ///< Bytes that it may take.
  std::stop_token stop;

  bool owns(std::size_t row) const { return row % count == index; }
  std::size_t rows_of(std::size_t total) const {
    return total > index ? ceil_div(total - index, count) : 0;
  }
  /// Refuses a share of `source` that is too large to hold.
  void require_room(std::string_view source, std::size_t rows, double bytes) const;
};

}  // namespace drover
