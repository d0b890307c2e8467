#include "drover/workers/data/tabular/text_rows.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/dialect.h"
#include "drover/workers/data/tabular/records.h"

namespace drover {
namespace {

class TextRows final : public TableRows {
 public:
  TextRows(const std::string& path, const TableOptions& options, std::optional<char> separator)
      : path_(path),
        dialect_(find_dialect(path, options, separator)),
        records_(path, dialect_.separator),
        cells_(dialect_.width) {}

  std::size_t width() const override { return dialect_.width; }
  const std::vector<std::string>& names() const override { return dialect_.names; }
  std::string where() const override { return fmt::format("{}:{}", path_, records_.line_number()); }

  bool next() override {
    while (const std::optional<std::string_view> record = records_.next()) {
      record_ = *record;
      if (records_.line_number() >= dialect_.first_line && holds_row()) return true;
    }
    return false;
  }

  std::span<const Cell> cells() override {
    if (read_plain_numbers()) return cells_;
    split_record(record_, dialect_.separator, texts_, scratch_);
    while (texts_.size() > width() && texts_.back().empty()) texts_.pop_back();
    if (texts_.size() != width()) {
      throw InputError(where(), fmt::format("it has {} where the other rows have {}; {}",
                                            counted(std::ssize(texts_), "cell"), width(),
                                            texts_.size() < width()
                                                ? "complete the row, or remove it"
                                                : "quote any cell that holds " +
                                                      quote(std::string(1, dialect_.separator))));
    }
    for (std::size_t column = 0; column < width(); ++column) cells_[column] = read_cell(column);
    if (cells_[0].is == Cell::Is::text && texts_[0].size() <= kLongestTotal) refuse_totals();
    return cells_;
  }

 private:
  static constexpr std::size_t kLongestTotal = 12;

  /// Not a blank row, a comment, or the header of a file that was appended.
  bool holds_row() {
    if (record_.find_first_not_of(" \t\r\",;") == std::string_view::npos) return false;
    if (trim(record_) == trim(dialect_.header_record)) return false;
    return !record_.starts_with('#') ||
           (split_record(record_, dialect_.separator, texts_, scratch_) &&
            texts_.size() == width() && !record_.starts_with("# "));
  }

  /// The usual row, in one pass.
  bool read_plain_numbers() {
    if (!dialect_.decimal_mark || dialect_.decimal_mark == dialect_.separator) return false;
    const fast_float::parse_options form(fast_float::chars_format::general, *dialect_.decimal_mark);
    const char* next = record_.begin();
    const char* end = record_.end() - (record_.ends_with('\r') ? 1 : 0);
    for (Cell& cell : cells_) {
      const auto [last, failure] = fast_float::from_chars_advanced(next, end, cell.number, form);
      const bool is_last = &cell == &cells_.back();
      if (failure != std::errc() || !std::isfinite(cell.number) ||
          (is_last ? last != end : last == end || *last != dialect_.separator))
        return false;
      cell.is = Cell::Is::number;
      cell.text = {next, last};
      next = is_last ? last : last + 1;
    }
    return true;
  }

  Cell read_cell(std::size_t column) {
    const std::string_view text = texts_[column];
    std::optional<char>& mark = dialect_.decimal_mark;
    if (!mark && !(mark = decimal_mark_of(text)) && is_ambiguous_number(text)) {
      throw InputError(where(), fmt::format("{} in column {} could have decimals or thousands; add "
                                            "--decimal point or --decimal comma",
                                            quote(text), column + 1));
    }
    std::optional<double> number = mark == '.' ? parse_real(text) : std::nullopt;
    if (!number) number = parse_shown_number(text, mark.value_or('.'));
    if (number)
      return {std::isfinite(*number) ? Cell::Is::number : Cell::Is::missing, *number, text};
    return {means_missing(text) ? Cell::Is::missing : Cell::Is::text, 0, text};
  }

  void refuse_totals() {
    const std::string first = plain_name(texts_[0].substr(0, texts_[0].find(':')));
    if (first != "total" && first != "totals" && first != "grand_total") return;
    throw InputError(where(),
                     "this looks like a row of totals; remove it, or rename it if it is not");
  }

  std::string path_;
  Dialect dialect_;
  Records records_;
  std::string_view record_;
  std::vector<std::string_view> texts_;
  std::string scratch_;
  std::vector<Cell> cells_;
};

}  // namespace

std::unique_ptr<TableRows> open_text_rows(const std::string& path, const TableOptions& options,
                                          std::optional<char> separator) {
  return std::make_unique<TextRows>(path, options, separator);
}

}  // namespace drover
