#include "drover/workers/data/tabular/text_rows.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/dialect.h"
#include "drover/workers/data/tabular/records.h"
#include "drover/workers/data/tabular/short_number.h"

namespace drover {
namespace {

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool is_padding(char c) {
  return c == '"' || c == ' ' || c == '\t' || c == '\r';
}

/// As read_short_number, for any that is finite.
const char* read_long_number(const char* next, const char* end, char mark, double& number) {
  const auto [last, failure] = fast_float::from_chars_advanced(
      next, end, number, fast_float::parse_options(fast_float::chars_format::general, mark));
  return failure == std::errc() && std::isfinite(number) ? last : nullptr;
}

class TextRows final : public TableRows {
 public:
  TextRows(const std::string& path, const TableOptions& options, const Share& share,
           std::optional<char> separator)
      : path_(path),
        version_(options.reader_version),
        dialect_(find_dialect(path, options, separator, share)),
        records_(path, dialect_.separator),
        cells_(dialect_.width),
        as_text_(dialect_.width) {}

  std::size_t width() const override { return dialect_.width; }
  const std::vector<std::string>& names() const override { return dialect_.names; }
  std::string where() const override { return fmt::format("{}:{}", path_, records_.line_number()); }

  void use(std::size_t column, Use use) override { as_text_[column] = use == Use::ids ? 1 : 0; }

  bool next() override {
    while (const std::optional<std::string_view> record = records_.next()) {
      record_ = *record;
      if (records_.line_number() < dialect_.first_line || !holds_row()) continue;
      // Every worker learns the decimal mark from the same row, whoever owns that.
      if (!dialect_.decimal_mark && has_marks()) read_any_row();
      return true;
    }
    return false;
  }

  std::span<const Cell> cells() override {
    if (!read_plain_row()) read_any_row();
    if (cells_[0].is == Cell::Is::text) refuse_totals(cells_[0].text);
    return cells_;
  }

 private:
  bool has_marks() const {
    return record_.find('.') != std::string_view::npos ||
           record_.find(',') != std::string_view::npos;
  }

  void read_any_row() {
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
    for (std::size_t column = 0; column < width(); ++column)
      cells_[column] = read_cell(texts_[column], column);
  }

  /// Not a blank row, a comment, or the header of a file that was appended.
  bool holds_row() {
    if (record_.find_first_not_of(" \t\r\",;") == std::string_view::npos) return false;
    if (trim(record_) == trim(dialect_.header_record)) return false;
    return !record_.starts_with('#') ||
           (split_record(record_, dialect_.separator, texts_, scratch_) &&
            texts_.size() == width() && !record_.starts_with("# "));
  }

  /// The usual row, which has the right length and no quotes, in one pass.
  bool read_plain_row() {
    const char separator = dialect_.separator;
    const char mark = dialect_.decimal_mark.value_or('.');
    if (mark == separator || separator == ' ' || (!dialect_.decimal_mark && has_marks()))
      return false;
    const std::string_view row =
        record_.substr(0, record_.size() - (record_.ends_with('\r') ? 1 : 0));
    if (!find_ends(row, separator)) return false;
    const char* next = row.data();
    const std::uint32_t* ends = ends_.data();
    const char* as_text = as_text_.data();
    for (Cell& cell : cells_) {
      const char* last = row.data() + *ends++;
      const std::string_view text(std::exchange(next, last + 1), last);
      const bool wordlike = *as_text++ != 0 || text.empty() || is_letter(text[0]);
      if (!wordlike && (read_short_number(text.data(), row.end(), mark, cell.number) == last ||
                        read_long_number(text.data(), last, mark, cell.number) == last)) {
        cell.is = Cell::Is::number;
        cell.text = text;
      } else if (!text.empty() && (is_padding(text.front()) || is_padding(text.back()))) {
        return false;
      } else {
        cell = wordlike ? read_word(text) : read_cell(text, &cell - cells_.data());
      }
    }
    return true;
  }

  /// Finds where each cell ends before any is read, so that reading one need not wait for the last.
  /// Returns whether there are as many as there should be.
  bool find_ends(std::string_view row, char separator) {
    ends_.resize(std::max(ends_.size(), row.size() + 1));
    std::uint32_t* end = ends_.data();
    std::uint32_t at = 0;
#ifdef __AVX2__
    for (; at + sizeof(__m256i) <= row.size(); at += sizeof(__m256i)) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&row[at]));
      for (std::uint32_t found =
               _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(separator)));
           found != 0; found &= found - 1)
        *end++ = at + std::countr_zero(found);
    }
#endif
    for (; at < row.size(); ++at) *end = at, end += row[at] == separator ? 1 : 0;
    *end++ = at;
    return std::cmp_equal(end - ends_.data(), width());
  }

  static Cell read_word(std::string_view text) {
    return {means_missing(text) ? Cell::Is::missing : Cell::Is::text, 0, text};
  }

  Cell read_cell(std::string_view text, std::size_t column) {
    if (text.empty() || is_letter(text[0]) || as_text_[column] != 0) return read_word(text);
    std::optional<char>& mark = dialect_.decimal_mark;
    if (!mark && !(mark = decimal_mark_of(text)) && is_ambiguous_number(text)) {
      throw InputError(where(), fmt::format("{} in column {} could have decimals or thousands; add "
                                            "--decimal point or --decimal comma",
                                            quote(text), column + 1));
    }
    std::optional<double> number = mark == '.' ? parse_real(text) : std::nullopt;
    if (!number) number = parse_shown_number(text, mark.value_or('.'));
    if (!number && version_ > 1) number = parse_fortran_number(text);
    // What overflows, as 12e45678 does, is more likely an id than a gap.
    if (number && version_ > 1 && std::isinf(*number) && text.back() <= '9') number.reset();
    if (number)
      return {std::isfinite(*number) ? Cell::Is::number : Cell::Is::missing, *number, text};
    return read_word(text);
  }

  void refuse_totals(std::string_view text) const {
    constexpr std::size_t kLongest = 12;
    if (text.size() > kLongest || std::string_view("tTgG").find(text[0]) == std::string_view::npos)
      return;
    const std::string first = plain_name(text.substr(0, text.find(':')));
    if (first != "total" && first != "totals" && first != "grand_total") return;
    throw InputError(where(),
                     "this looks like a row of totals; remove it, or rename it if it is not");
  }

  std::string path_;
  int version_;
  Dialect dialect_;
  Records records_;
  std::string_view record_;
  std::vector<std::string_view> texts_;
  std::string scratch_;
  std::vector<std::uint32_t> ends_;
  std::vector<Cell> cells_;
  std::vector<char> as_text_;  // By column.
};

}  // namespace

std::unique_ptr<TableRows> open_text_rows(const std::string& path, const TableOptions& options,
                                          const Share& share, std::optional<char> separator) {
  return std::make_unique<TextRows>(path, options, share, separator);
}

}  // namespace drover
