#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover {

struct Share;

/// What the user has said about the data, where its contents leave doubt.
struct TableOptions {
  /// It rises when a file that was accepted is read as other rows. A model keeps the version that
  /// it was trained with.
  static constexpr int kReaderVersion = 2;
  enum class Bytes : std::uint8_t { automatic, pixels, numbers };

  std::string label_column;  ///< These four are names, numbers from 1, or `last`.
  std::vector<std::string> ignored;
  std::vector<std::string> text_columns;
  std::vector<std::string> id_columns;
  char list_separator = '|';
  bool keyed = false;       ///< The model is a table, even if there are no ids.
  bool one_output = false;  ///< The model cannot tell more than two classes apart.
  std::optional<bool> header;
  std::optional<char> decimal_mark;
  bool skip_unlabelled = false;
  Bytes bytes = Bytes::automatic;  ///< What an array's unsigned bytes are.
  int reader_version = kReaderVersion;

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

  /// Whether it can read only the share's rows, with the help of its peers. If so, `next` still
  /// stops at every row, but the others have no cells. Call it before `next`.
  virtual bool restrict_to(const Share& /*share*/) { return false; }

  /// Says that nobody will want a column's cells as numbers.
  virtual void keep_as_text(std::size_t /*column*/) {}

  /// Goes on to the next row, and returns false at the end.
  virtual bool next() = 0;
  virtual std::span<const Cell> cells() = 0;
  /// The cells in a quicker form, with NaN for a missing one. Empty if the table can hold text.
  virtual std::span<const double> numbers() { return {}; }

  /// The file, and the place of this row in it.
  virtual std::string where() const = 0;
};

}  // namespace drover
