#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drover/workers/data/scaling.h"

namespace drover {

/// How a table's columns become a model's inputs and target. It is learnt from the training rows,
/// and saved with the model. For data that is not a table, it is empty and changes nothing.
struct Schema {
  enum class Role : std::uint8_t { number, text, label, ignored, id, time, weight };

  struct Column {
    std::string name;  ///< Empty without a header.
    Role role = Role::number;
    /// A number enters as (x - mean) / scale, and so does a numeric target.
    double mean = 0;
    double scale = 1;
    /// Rising. Text enters as a 1 in the place of its word; a label that is text, as that place.
    std::vector<std::string> words;
    double missing = 0;  ///< What a missing number enters as: the place of the column's mean.
    /// A time enters as a number of seconds, and as a sine and a cosine for each of these.
    std::vector<double> periods;

    std::size_t numbers() const {
      return role == Role::number || role == Role::time ? 1 + 2 * periods.size() : 0;
    }
    bool is_input() const { return is_field() || numbers() > 0; }
    bool is_field() const { return role == Role::id || role == Role::text; }
    Scaling scaling() const { return {mean, scale}; }
    double standardised(double x) const { return scaling().standardised(x); }
    bool operator==(const Column&) const = default;
  };

  std::vector<Column> columns;
  bool has_header = false;
  bool numeric_target = false;
  std::size_t missing_cells = 0;  ///< Among the training rows' inputs.
  /// Rows are sparse, for a table: first their numbers, and then their fields' keys. See ids.h.
  bool keyed = false;
  std::string list_separator = "|";  ///< One character, between the ids in a cell.

  bool operator==(const Schema&) const = default;
  bool empty() const { return columns.empty(); }
  /// That of a folder of images has only the label, for the names of its classes.
  bool is_table() const {
    return columns.size() > 1 || (!empty() && columns[0].role != Role::label);
  }

  /// Has numbers enter as they are.
  void drop_scaling();

  /// The first, if there are several. For an empty schema, a column that changes nothing.
  const Column& label() const;
  /// The places of all of them.
  std::vector<std::size_t> labels() const;
  /// Of a row that is not keyed.
  std::size_t inputs() const;
  /// The inputs that come from numbers and times.
  std::size_t numbers() const;
  /// The places of the columns of ids and words.
  std::vector<std::size_t> fields() const;
  /// Its name in quotes, or "column 3".
  std::string title_of(std::size_t column) const;
  /// What was understood, for the user.
  std::string describe() const;

  std::string json() const;
  static Schema from_json(std::string_view text);
};

}  // namespace drover
