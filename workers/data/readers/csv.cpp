#include "drover/workers/data/readers/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/input_file.h"
#include "drover/workers/data/tabular/records.h"

namespace drover {
namespace {

/// Without any empty ones at the end. Nothing, if a quote is left open.
std::optional<std::vector<std::string>> split_cells(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  std::string scratch;
  if (!split_record(line, separator, cells, scratch)) return std::nullopt;
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return std::vector<std::string>(cells.begin(), cells.end());
}

}  // namespace

CsvTable::CsvTable(std::string path, std::string_view known) : path_(std::move(path)) {
  LineReader lines(path_);
  bool found = false;
  while (const std::optional<std::string_view> line = lines.next()) {
    if (!found) {
      found = read_header(*line, known);
    } else {
      add_row(lines.line_number(), *line);
    }
  }
  if (!found)
    throw InputError(path_, fmt::format("no line names the column {}; add a header", known));
  if (rows_.empty()) throw InputError(path_, "it has no rows below its header");
  learn_decimal_mark();
}

bool CsvTable::read_header(std::string_view line, std::string_view known) {
  for (const char separator : {',', ';', '\t'}) {
    separator_ = separator;
    header_ = split_cells(line, separator).value_or(std::vector<std::string>());
    if (find(known)) break;
  }
  if (!find(known)) return false;
  for (const std::string& name : header_) {
    if (name.empty() || std::ranges::count(header_, name) == 1) continue;
    throw InputError(path_, fmt::format("two columns are named {}; rename one", quote(name)));
  }
  return true;
}

void CsvTable::add_row(std::size_t line_number, std::string_view line) {
  std::optional<std::vector<std::string>> cells = split_cells(line, separator_);
  if (!cells)
    throw InputError(path_, line_number, "a quote is not closed; keep each row on one line");
  const bool comment =
      !cells->empty() && cells->front().starts_with('#') && cells->size() < header_.size();
  if (cells->empty() || comment || *cells == header_) return;
  if (cells->size() > header_.size()) {
    throw InputError(path_, line_number,
                     fmt::format("it has {} cells under {} names; quote a cell that holds {}",
                                 cells->size(), header_.size(), quote(std::string(1, separator_))));
  }
  if (const std::string first = plain_name(cells->front()); first == "total" || first == "sum") {
    throw InputError(path_, line_number,
                     "this looks like a row of totals; remove it, or rename it if it is not");
  }
  cells->resize(header_.size());
  rows_.push_back({line_number, std::move(*cells)});
}

/// From the first cell that is a number under only one of the two marks.
void CsvTable::learn_decimal_mark() {
  for (const Row& row : rows_) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const std::string& cell = row.cells[i];
      if (i == find("client") || i == find("category")) continue;  // Names, such as addresses.
      if ((decimal_mark_ = decimal_mark_of(cell))) return;
    }
  }
}

std::optional<std::size_t> CsvTable::find(std::string_view name) const {
  auto found = std::ranges::find(header_, name);
  if (found == header_.end()) found = std::ranges::find(header_, plain_name(name), plain_name);
  if (found == header_.end()) return std::nullopt;
  return found - header_.begin();
}

std::size_t CsvTable::column(std::string_view name) const {
  if (const std::optional<std::size_t> found = find(name)) return *found;
  throw InputError(path_, fmt::format("its header has no column {}; add one", name));
}

bool CsvTable::has_numbers(std::size_t column) const {
  return std::ranges::any_of(rows_, [&](const Row& row) {
    return row.cells[column].find_first_of("0123456789") != std::string::npos;
  });
}

double CsvTable::number(std::size_t row, std::size_t column) const {
  const std::string& cell = text(row, column);
  const bool point_is_plain = separator_ == ',' && cell.find(',') == std::string::npos;
  if (!decimal_mark_ && !point_is_plain && is_ambiguous_number(cell)) {
    refuse(row, column,
           "could be a decimal or thousands; write no separator in thousands, or a fourth decimal");
  }
  const double value = parse_shown_number(cell, decimal_mark_.value_or('.')).value_or(-1);
  if (!std::isfinite(value) || value < 0) refuse(row, column, "is not a number from 0; mend it");
  return value;
}

std::int64_t CsvTable::count(std::size_t row, std::size_t column) const {
  const double value = number(row, column);
  if (value != std::floor(value) || value > 0x1p32)
    refuse(row, column, "is not a count from 0 to 2^32; mend it");
  return static_cast<std::int64_t>(value);
}

void CsvTable::refuse(std::size_t row, std::size_t column, std::string_view problem) const {
  throw InputError(path_, rows_[row].line,
                   fmt::format("{} in the column {} {}", quote(text(row, column)),
                               quote(header_[column]), problem));
}

}  // namespace drover
