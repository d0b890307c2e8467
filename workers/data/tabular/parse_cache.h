#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/ids.h"
#include "drover/workers/data/schema.h"
#include "drover/workers/data/tabular/vocabulary.h"

namespace drover {

/// A worker's rows as schema inference saw them, kept so that the file need not be parsed again. A
/// cell is as Contents::add gives it, except for an id that is in no vocabulary.
class ParseCache {
 public:
  /// If the count of the table's rows is known, cells are kept as floats for as long as those hold
  /// them exactly, and are encoded where they lie. That touches a third of the memory.
  ParseCache(const Share& share, std::size_t width, std::optional<std::size_t> all_rows);

  /// Below 0, where no word's number is. A double holds all the bits of its hash.
  static double cell_of_key(std::uint64_t key) {
    return static_cast<double>(-1 - static_cast<std::int64_t>(key));
  }

  /// It gives up once the rows outgrow the share's memory.
  void offer(std::span<const double> cells, Side side);

  /// What encode_rows would give. Nothing if it gave up, or a cell needs more than its number.
  std::optional<Dataset> encode(const Schema& schema, const LabelShape& label_shape,
                                std::span<const Vocabulary> vocabularies) &&;

 private:
  double room() const { return std::min(share_.memory, share_.budget); }
  bool fits(std::size_t rows, std::size_t cell_bytes) const {
    return static_cast<double>(rows) * static_cast<double>(width_ * cell_bytes) <= room();
  }
  bool keep_as_floats(std::span<const double> cells);
  void keep_as_doubles(std::span<const double> cells);
  void widen();

  const Share& share_;
  std::size_t width_;
  bool narrow_;  // Whether the cells are in `floats_`.
  std::vector<float> floats_;
  std::deque<std::vector<double>> chunks_;  // Each is freed as soon as it is encoded.
  std::vector<Side> sides_;
  std::size_t rows_ = 0;
  bool given_up_ = false;
};

}  // namespace drover
