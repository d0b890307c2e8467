#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/range.h"
#include "drover/workers/data/holdout.h"
#include "drover/workers/data/labels.h"
#include "drover/workers/data/partition.h"
#include "drover/workers/data/sample_weights.h"
#include "drover/workers/data/shape.h"

namespace drover {

enum class Storage : std::uint8_t {
  bytes,   ///< Dense, and divided by 255 on the way into a batch.
  floats,  ///< Dense.
  sparse,  ///< Compressed rows. A feature's index is its column.
};

/// The one index that no feature may have, because a table keeps its bias there.
inline constexpr std::uint64_t kBiasIndex = 0xb1a5'b1a5'b1a5'b1a5;

inline constexpr float kByteScale = 1.0F / 255;

class Collector;
class Peers;
class Spool;

/// What the user should know of how the data was read, such as a guess. Each has a count of the
/// cases, which add up over the workers, or else 0.
using Warnings = std::map<std::string, std::int64_t>;

/// One worker's rows, in the form that they came in.
struct Dataset {
  /// A label, a target and its weight, an owner and a place in the shuffle.
  static constexpr std::size_t kBytesPerRow =
      sizeof(double) + 2 * sizeof(float) + 2 * sizeof(std::uint32_t);

  Storage storage = Storage::floats;
  Shape shape;
  LabelShape label_shape;
  std::vector<double> labels;         ///< The user's own, row by row.
  std::vector<float> weights;         ///< A row beyond its end has a weight of 1.
  std::vector<std::uint32_t> owners;  ///< Of each row, unless the partition is plain.
  std::vector<Side> sides;            ///< Of each row, until those that are held out are set apart.

  std::vector<std::uint8_t> bytes;
  std::vector<float> values;
  std::vector<std::uint32_t> columns;
  std::vector<std::uint32_t>
      upper_columns;                  ///< Their upper halves; empty while all of those are 0.
  std::vector<std::uint64_t> starts;  ///< Sparse row r is [starts[r], starts[r + 1]).

  /// Rows that were too many for memory. The arrays above then hold none.
  struct {
    std::shared_ptr<const Spool> file;
    std::size_t rows = 0;
  } spooled;

  std::size_t rows() const { return rows_in_memory() + spooled.rows; }
  std::size_t rows_in_memory() const {
    return label_shape.several() ? labels.size() / label_shape.size() : labels.size();
  }
  std::span<const double> labels_of(std::size_t row) const {
    return std::span(labels).subspan(row * label_shape.size(), label_shape.size());
  }
  float weight_of(std::size_t row) const { return row < weights.size() ? weights[row] : 1; }
  /// For the row whose labels were added last.
  void set_weight(double weight) {
    weights.resize(rows_in_memory(), 1);
    weights.back() = static_cast<float>(weight);
  }
  bool on_disk() const { return spooled.file != nullptr; }

  /// One of the spool's.
  Dataset block(std::size_t number) const;
  /// Visits all rows in order, wherever they are, as Datasets in memory.
  void for_each_block(const std::function<void(const Dataset&)>& visit) const;

  template <class Self, class Visit>
  static void for_each_array(Self& data, const Visit& visit) {
    const auto all = [&](auto&... arrays) { (visit(arrays), ...); };
    all(data.labels, data.weights, data.owners, data.sides, data.bytes, data.values, data.columns,
        data.upper_columns, data.starts);
  }
  /// Where a row lies in `bytes`, or in `values` and `columns`.
  Range span_of(std::size_t row) const {
    return storage == Storage::sparse ? Range{starts[row], starts[row + 1]}
                                      : Range{row * shape.size(), (row + 1) * shape.size()};
  }
  std::uint64_t column(std::size_t entry) const {
    return columns[entry] |
           (upper_columns.empty() ? 0 : std::uint64_t{upper_columns[entry]} << 32U);
  }
  /// Brings a sparse row towards the cache.
  void prefetch(std::size_t row) const {
    constexpr std::size_t kLine = 64 / sizeof(float);
    for (std::size_t entry = starts[row];
         entry < std::min(starts[row + 1] + kLine - 1, values.size()); entry += kLine) {
      __builtin_prefetch(&columns[entry]);
      __builtin_prefetch(&values[entry]);
      if (!upper_columns.empty()) __builtin_prefetch(&upper_columns[entry]);
    }
  }
  /// Adds an entry to the sparse row in the making.
  void add_entry(std::uint64_t index, float value) {
    if (index >> 32U != 0 || !upper_columns.empty()) add_upper_half(index);
    columns.push_back(static_cast<std::uint32_t>(index));
    values.push_back(value);
  }
  /// Those rows, in that order.
  Dataset pick(std::span<const std::uint32_t> chosen) const;
  /// Adds rows of the same storage and, unless they are sparse, the same shape.
  void append(const Dataset& more);

  /// Leaves no rows, of the same kind.
  void clear();

  /// The most entries that any `count` rows have between them.
  std::size_t most_entries(std::size_t count) const;

  /// A sum of hashes, one for each row.
  std::uint64_t fingerprint() const;
  std::uint64_t fingerprint_of(std::size_t row) const;

  /// What it occupies, counting each row's target and place in the shuffle.
  double memory() const;
  double memory_of(std::size_t row) const;
  /// Makes sparse rows `width` wide. A feature beyond that has no weight, and is dropped.
  void set_width(std::size_t width);
  /// Makes sparse rows in memory just as wide as their features need.
  void fit_width();

 private:
  void add_upper_half(std::uint64_t index);
  std::size_t bytes_per_row() const {
    return kBytesPerRow + (label_shape.size() - 1) * (sizeof(double) + sizeof(float)) +
           (weights.empty() ? 0 : sizeof(float));
  }
};

/// The rows that one worker keeps. Rows, or blocks of them, are dealt in turn, so that a file
/// sorted by label still gives every worker some of each.
struct Share {
  std::size_t index = 0;
  std::size_t count = 1;
  double memory = std::numeric_limits<double>::infinity();  ///< Bytes that it may take.
  std::stop_token stop;
  Dealer* dealer = nullptr;  ///< If there is one, it decides instead.
  bool by_rows = false;      ///< Never by blocks, so that the order of the rows can be restored.

  /// Rows that need more bytes than this go to disk.
  double budget = std::numeric_limits<double>::infinity();
  Collector* collector = nullptr;
  Peers* peers = nullptr;  ///< Without them, it does by itself what they could have divided.
  Warnings* warnings = nullptr;
  Holdout holdout;
  SampleWeights* weights = nullptr;  ///< Of the file that is being read, if they come from another.

  void warn(const std::string& text, std::int64_t cases = 0) const {
    if (warnings != nullptr) (*warnings)[text] += cases;
  }

  bool owns(std::size_t row) const { return row % count == index; }
  /// Whether this worker keeps a row, whose owner, side and weight it then notes in `data`. `place`
  /// stands for the row's number in choosing the side.
  bool claims(std::size_t row, double label, Dataset& data,
              std::optional<std::uint64_t> place = {}) const {
    const std::size_t owner = dealer == nullptr ? row : dealer->owner_of(row, label);
    const float weight = weights == nullptr ? 1 : weights->of(row);
    if (!owns(owner)) return false;
    if (dealer != nullptr) data.owners.push_back(static_cast<std::uint32_t>(owner));
    if (weights != nullptr) data.weights.push_back(weight);
    note_side(place.value_or(row), data);
    return true;
  }
  void note_side(std::uint64_t place, Dataset& data) const {
    if (holdout.by_place()) data.sides.push_back(holdout.side_of(place));
  }
  std::size_t rows_of(std::size_t total) const {
    return total > index ? ceil_div(total - index, count) : 0;
  }
  /// Refuses a share of `source` that is too large to hold.
  void require_room(std::string_view source, std::size_t rows, double bytes) const;
  /// The bytes that a reader may pile up.
  double room() const;
  /// Makes room in dense data for so many rows, or for as many as may pile up.
  void reserve(std::size_t rows, Dataset& data) const;
  /// A reader calls it after each row. It takes the rows so far, if they have outgrown that room,
  /// and otherwise keeps their arrays from growing past it.
  void relieve(std::string_view source, Dataset& data) const;
};

}  // namespace drover
