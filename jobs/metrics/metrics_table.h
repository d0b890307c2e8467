#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/jobs/metrics/metric.h"

namespace drover {

struct Column {
  /// What becomes of two values when their rows merge.
  enum class Merge : std::uint8_t {
    last,
    sum,
    max,
    mean,  ///< Weighted by the column `weight`.
    key,   ///< Only rows that agree on it merge. A table has at most one.
  };
  enum class Type : std::uint8_t { real, integer };

  std::string name;
  std::string unit;
  Type type;
  Merge merge;
  std::string weight;
};

/// For declaring columns briefly.
namespace columns {
using Merge = Column::Merge;
inline constexpr auto kReal = Column::Type::real;
inline constexpr auto kInteger = Column::Type::integer;
}  // namespace columns

/// A table of metrics that never outgrows `max_rows`: older rows merge in pairs, the finest first,
/// so the whole run stays about equally sharp. The column `merged` counts the rows behind each.
class MetricsTable {
 public:
  using Row = std::vector<double>;
  /// Stored columns, by name.
  using Contents = std::map<std::string, std::vector<double>>;

  MetricsTable(std::string name, std::vector<Column> columns, std::size_t max_rows);

  const std::string& name() const { return name_; }
  const std::vector<Column>& columns() const { return columns_; }
  std::size_t size() const { return rows_.size(); }
  double at(std::size_t row, const std::string& column) const {
    return rows_[row][index_of(column)];
  }

  /// One row's values, by column.
  Figures figures(std::size_t row) const;

  /// A column that `values` lacks is NaN; a value that has no column is dropped.
  void append(const std::map<std::string, double>& values);
  /// Unless it has one of that name. It is NaN in the rows so far.
  void add_column(const Column& column);
  void drop_last() { rows_.pop_back(); }
  void restore(const Contents& contents);

  /// As a group of one-dimensional datasets.
  void write(const hdf5::Object& parent) const;
  static Contents read(const hdf5::Object& group);

 private:
  std::size_t index_of(const std::string& column) const;
  void shrink();
  void merge_pairs(double most_merged);
  void merge(Row& older, const Row& newer) const;

  std::string name_;
  std::vector<Column> columns_;
  std::size_t max_rows_;
  std::vector<Row> rows_;
};

/// Whether it says where a row stands, and is no measurement.
inline bool is_position_column(std::string_view name) {
  return name == "step" || name == "seconds" || name == "epoch" || name == "merged";
}

using StoredMetrics = std::map<std::string, MetricsTable::Contents>;
StoredMetrics read_tables(const hdf5::Object& group);

}  // namespace drover
