#include "drover/jobs/metrics/metrics_table.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "drover/core/error.h"

namespace drover {

using Merge = Column::Merge;

MetricsTable::MetricsTable(std::string name, std::vector<Column> columns, std::size_t max_rows)
    : name_(std::move(name)), columns_(std::move(columns)), max_rows_(max_rows) {
  columns_.push_back({"merged", "rows", Column::Type::integer, Merge::sum});
}

std::size_t MetricsTable::index_of(const std::string& column) const {
  return std::ranges::find(columns_, column, &Column::name) - columns_.begin();
}

Figures MetricsTable::figures(std::size_t row) const {
  Figures values;
  for (std::size_t i = 0; i < columns_.size(); ++i) values[columns_[i].name] = rows_[row][i];
  return values;
}

void MetricsTable::append(const std::map<std::string, double>& values) {
  Row& row = rows_.emplace_back(columns_.size(), std::numeric_limits<double>::quiet_NaN());
  row.back() = 1;
  for (const auto& [column, value] : values) {
    if (const std::size_t index = index_of(column); index < row.size()) row[index] = value;
  }
  if (rows_.size() > max_rows_) shrink();
}

void MetricsTable::add_column(const Column& column) {
  if (index_of(column.name) < columns_.size()) return;
  columns_.insert(columns_.end() - 1, column);  // `merged` stays the last.
  for (Row& row : rows_) row.insert(row.end() - 1, std::numeric_limits<double>::quiet_NaN());
}

void MetricsTable::restore(const Contents& contents) {
  for (std::size_t row = 0; !contents.empty() && row < contents.begin()->second.size(); ++row) {
    std::map<std::string, double> values;
    for (const auto& [column, stored] : contents) values[column] = stored[row];
    append(values);
  }
}

void MetricsTable::shrink() {
  for (int doublings = 1; doublings < 64 && 4 * rows_.size() > 3 * max_rows_; ++doublings) {
    merge_pairs(std::ldexp(1, doublings));
  }
}

void MetricsTable::merge_pairs(double most_merged) {
  const std::size_t key =
      std::ranges::find(columns_, Merge::key, &Column::merge) - columns_.begin();
  const std::size_t older = rows_.size() - max_rows_ / 4;  // The newest stay as they are.
  std::vector<Row> kept;
  std::map<double, std::size_t> unpaired;  // By key, a place in `kept`.
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    Row& row = rows_[i];
    const double group = key < row.size() ? row[key] : 0;
    const auto partner = unpaired.find(group);
    if (i < older && partner != unpaired.end() &&
        kept[partner->second].back() + row.back() <= most_merged) {
      // The merged row takes the newer one's place, which keeps the steps in order.
      merge(kept[partner->second], row);
      row = std::exchange(kept[partner->second], {});
      unpaired.erase(partner);
    } else {
      unpaired[group] = kept.size();
    }
    kept.push_back(std::move(row));
  }
  std::erase(kept, Row());
  rows_ = std::move(kept);
}

void MetricsTable::merge(Row& older, const Row& newer) const {
  const Row before = older;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    if (column.merge == Merge::sum) {
      older[i] += newer[i];
    } else if (column.merge == Merge::max) {
      older[i] = std::max(older[i], newer[i]);
    } else if (column.merge == Merge::mean) {
      const double a = before[index_of(column.weight)];
      const double b = newer[index_of(column.weight)];
      if (b > 0 && !std::isnan(newer[i]))
        older[i] =
            a > 0 && !std::isnan(older[i]) ? (a * older[i] + b * newer[i]) / (a + b) : newer[i];
    } else {
      older[i] = newer[i];
    }
  }
}

void MetricsTable::write(const hdf5::Object& parent) const {
  const hdf5::Object group = parent.create_group(name_);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const auto write_as = [&]<class Number>(Number) {
      std::vector<Number> values;
      values.reserve(rows_.size());
      for (const Row& row : rows_) values.push_back(static_cast<Number>(row[i]));
      group.write<Number>(columns_[i].name, values).set("units", columns_[i].unit);
    };
    if (columns_[i].type == Column::Type::integer) {
      write_as(std::int64_t());
    } else {
      write_as(double());
    }
  }
}

MetricsTable::Contents MetricsTable::read(const hdf5::Object& group) {
  Contents contents;
  for (const std::string& column : group.members()) {
    const std::vector<double>& values = contents[column] = group.open(column).read<double>();
    if (values.size() != contents.begin()->second.size()) {
      throw Error("the columns of a table of metrics differ in length");
    }
  }
  return contents;
}

StoredMetrics read_tables(const hdf5::Object& group) {
  StoredMetrics tables;
  for (const std::string& name : group.members())
    tables[name] = MetricsTable::read(group.open(name));
  return tables;
}

}  // namespace drover
