#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover {

/// What the user has said about a table, where its contents leave doubt.
struct TableOptions {
  std::string label_column;  ///< These three are names, numbers from 1, or `last`.
  std::vector<std::string> ignored;
  std::vector<std::string> text_columns;
  std::optional<bool> header;
  std::optional<char> decimal_mark;

  bool operator==(const TableOptions&) const = default;
};

/// The rows of one table, from its start. Every problem is an InputError that says where.
class TableRows : Immovable {
 public:
  static constexpr std::size_t kMostColumns = 1'000'000;

  virtual ~TableRows() = default;

  virtual std::size_t width() const = 0;
  /// Empty if it has no header.
  virtual const std::vector<std::string>& names() const = 0;
  /// Whether the labels came from elsewhere, and were put in a last column.
  virtual bool ends_with_labels() const { return false; }

  /// Goes on to the next row, and returns false at the end.
  virtual bool next() = 0;
  virtual std::span<const Cell> cells() = 0;

  /// The file, and the place of this row in it.
  virtual std::string where() const = 0;
};

}  // namespace drover
