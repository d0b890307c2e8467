#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drover/workers/data/tabular/cell.h"

namespace drover {

/// A small table with a header, as people and spreadsheets save one: separated by commas,
/// semicolons or tabs, with quotes, decimal commas, blank rows, or a title above it. Every problem
/// is an InputError with the line and the column.
class CsvTable {
 public:
  /// The header is the first line that has the column `known`.
  CsvTable(std::string path, std::string_view known);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& header() const { return header_; }
  /// Whatever its case, and with spaces or dashes for underscores.
  std::optional<std::size_t> find(std::string_view name) const;
  std::size_t column(std::string_view name) const;

  /// Whether any cell of a column has a digit, as none of a column of remarks does.
  bool has_numbers(std::size_t column) const;

  std::size_t rows() const { return rows_.size(); }
  const std::string& text(std::size_t row, std::size_t column) const {
    return rows_[row].cells[column];
  }
  /// Finite and not negative.
  double number(std::size_t row, std::size_t column) const;
  std::int64_t count(std::size_t row, std::size_t column) const;

  [[noreturn]] void refuse(std::size_t row, std::size_t column, std::string_view problem) const;

 private:
  struct Row {
    std::size_t line;
    std::vector<std::string> cells;
  };

  bool read_header(std::string_view line, std::string_view known);
  void add_row(std::size_t line_number, std::string_view line);
  void learn_decimal_mark();

  std::string path_;
  char separator_ = ',';
  std::optional<char> decimal_mark_;
  std::vector<std::string> header_;
  std::vector<Row> rows_;
};

}  // namespace drover
