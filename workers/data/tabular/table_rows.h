#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/workers/data/dataset.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover {

/// What the user has said about the data, where its contents leave doubt.
struct TableOptions {
  /// It rises when a file that was accepted is read as other rows. A model keeps the version that
  /// it was trained with.
  static constexpr int kReaderVersion = 2;
  enum class Bytes : std::uint8_t { automatic, pixels, numbers };

  std::string label_column;  ///< These five name columns, as find_columns takes them.
  std::string weight_column;
  std::vector<std::string> ignored;
  std::vector<std::string> text_columns;
  std::vector<std::string> id_columns;
  char list_separator = '|';
  bool keyed = false;       ///< The model is a table, even if there are no ids.
  bool one_output = false;  ///< The model cannot tell more than two classes apart.
  /// If not, the model takes no ids, and there is a label only if a flag or the header names one.
  bool supervised = true;
  std::optional<bool> header;
  std::optional<char> decimal_mark;
  bool skip_unlabelled = false;
  Bytes bytes = Bytes::automatic;  ///< What an array's unsigned bytes are.
  int reader_version = kReaderVersion;
  std::optional<Shape> image_size;  ///< What image files are resized to.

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
  /// If the labels came from elsewhere, and were put in the last columns.
  virtual std::optional<LabelShape> appended_labels() const { return std::nullopt; }
  /// The columns before those.
  std::size_t own_width() const {
    const std::optional<LabelShape> labels = appended_labels();
    return width() - (labels ? labels->size() : 0);
  }

  /// Lets it read only the share's rows, perhaps with the help of its peers. `next` still stops at
  /// every row, but the others may have no cells. Call it before `next`.
  virtual void restrict_to(const Share& /*share*/) {}
  /// Whether the row that it is at, which has that number, is the share's.
  virtual bool belongs_to(const Share& share, std::size_t row) const { return share.owns(row); }

  enum class Use : std::uint8_t {
    any,
    words,  ///< Its cells need their text, even if they are numbers.
    ids,    ///< They need nothing else.
    none
  };
  /// Says what a column is wanted for. Call it before `next`.
  virtual void use(std::size_t /*column*/, Use /*use*/) {}

  /// Goes on to the next row, and returns false at the end.
  virtual bool next() = 0;
  virtual std::span<const Cell> cells() = 0;
  /// The cells in a quicker form, with NaN for a missing one. Empty if the table can hold text.
  virtual std::span<const double> numbers() { return {}; }

  /// The file, and the place of this row in it.
  virtual std::string where() const = 0;
};

}  // namespace drover
