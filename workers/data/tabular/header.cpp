#include "drover/workers/data/tabular/header.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/records.h"

namespace drover {
namespace {

using Cells = std::vector<std::string>;
using Rows = std::span<const Sampled>;

bool counts_from_zero(const Cells& cells) {
  const std::size_t first = cells[0].empty() ? 1 : 0;
  for (std::size_t i = first; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - first)) return false;
  }
  return cells.size() > 3;
}

/// In the rows after the first that are as wide as it, and not the same.
std::multiset<std::string> cells_below(Rows rows, std::size_t column) {
  std::multiset<std::string> below;
  for (const Sampled& row : rows.subspan(1)) {
    if (row.cells.size() == rows[0].cells.size() && row.cells != rows[0].cells)
      below.insert(row.cells[column]);
  }
  return below;
}

class HeaderFinder {
 public:
  HeaderFinder(const std::string& path, const TableOptions& options, const Share& share,
               Dialect& dialect)
      : path_(path), options_(options), share_(share), dialect_(dialect) {}

  Rows find(Rows sample) {
    Rows rows = sample;
    while (!rows.empty() && is_preamble(rows)) rows = rows.subspan(1);
    if (rows.empty()) throw InputError(path_, "the file is empty, or holds only comments");
    dialect_.first_line = rows[0].line;

    const bool fits = rows[0].cells.size() == dialect_.width;
    const Sampled* above = rows.size() < sample.size() ? rows.data() - 1 : nullptr;
    const bool looks_above = above != nullptr && options_.reader_version > 1 && fits &&
                             options_.header.value_or(true) && !stands_out(rows);
    const Rows preamble = sample.first(sample.size() - rows.size());
    if (looks_above && (read_commented_header(preamble) || read_short_header(*above, rows)))
      return rows;
    if (!(options_.header ? *options_.header : fits && has_header(rows))) {
      if (looks_above && !is_comment(*above)) warn(*above, "this was skipped, as a title");
      return rows;
    }
    take_names(rows[0], rows[0].cells);
    dialect_.first_line += 1;
    if (rows.size() > 2) refuse_units(rows.subspan(1));
    return rows.subspan(1);
  }

 private:
  bool is_number(const std::string& cell) const {
    return parse_shown_number(cell, '.') || parse_shown_number(cell, ',') ||
           (options_.reader_version > 1 && parse_fortran_number(cell));
  }
  bool is_word(const std::string& cell) const { return !means_missing(cell) && !is_number(cell); }

  template <class Range>
  std::size_t numbers_in(const Range& cells) const {
    return std::ranges::count_if(cells, [&](const std::string& cell) { return is_number(cell); });
  }
  template <class Range>
  std::size_t words_in(const Range& cells) const {
    return std::ranges::count_if(cells, [&](const std::string& cell) { return is_word(cell); });
  }

  bool is_comment(const Sampled& one) const {
    const std::string& first = one.cells[0];
    return first.starts_with("# ") || (first == "#" && dialect_.separator == ' ') ||
           (first.starts_with('#') && one.cells.size() != dialect_.width);
  }

  /// A title, a comment or a note, which a spreadsheet pads with separators. A row of data that is
  /// merely short has no words where the others have none.
  bool is_preamble(Rows from) const {
    const Cells& cells = from[0].cells;
    const std::size_t width = dialect_.width;
    const auto filled = [](const Sampled& one) {
      return one.cells.size() - std::ranges::count(one.cells, "");
    };
    if (options_.reader_version > 1 && is_comment(from[0])) return true;
    if (cells.size() != width) return is_word(cells[0]);
    return from.size() > 1 && filled(from[0]) <= std::min<std::size_t>(2, width / 2) &&
           filled(from[0]) < filled(from[1]) && is_word(cells[0]) && numbers_in(from[1].cells) == 0;
  }

  /// The columns in which the first row has a word of its own above numbers, up to two.
  std::size_t words_above_numbers(Rows rows) const {
    std::size_t count = 0;
    for (std::size_t column = 0; column < rows[0].cells.size() && count < 2; ++column) {
      const std::string& word = rows[0].cells[column];
      if (!is_word(word)) continue;
      const std::multiset<std::string> below = cells_below(rows, column);
      const std::size_t numbers = numbers_in(below);
      if (options_.reader_version > 1 && below.count(word) > 1) continue;
      count += 2 * numbers > below.size() || (numbers > 0 && words_in(below) == 0) ? 1 : 0;
    }
    return count;
  }

  /// Whether the first row is a header, whatever stands above it.
  bool stands_out(Rows rows) const {
    return counts_from_zero(rows[0].cells) ||  // As pandas names columns.
           words_above_numbers(rows) > 0;
  }

  /// A header stands out, or else has words that their columns never repeat.
  bool has_header(Rows rows) const {
    const Cells& first = rows[0].cells;
    if (options_.reader_version > 1 && could_be_slip(rows)) refuse_doubt(rows[0]);
    if (stands_out(rows)) return true;
    const bool numbers = numbers_in(first) > 0;
    if (rows.size() == 1) return !numbers;

    std::size_t recurring = 0;
    std::size_t strange = 0;
    for (std::size_t column = 0; column < first.size(); ++column) {
      if (!is_word(first[column])) continue;
      const std::multiset<std::string> below = cells_below(rows, column);
      const bool repetitive = 4 * std::set(below.begin(), below.end()).size() <= below.size();
      recurring += below.contains(first[column]) ? 1 : 0;
      strange += repetitive && !below.contains(first[column]) ? 1 : 0;
    }
    if (recurring > strange || (numbers && strange == 0)) return false;
    if (!numbers && recurring == 0) return true;
    refuse_doubt(rows[0]);
  }

  /// A first row of numbers with one word among them may be data with a slip in it. Numbers that
  /// name columns, such as years, rise.
  bool could_be_slip(Rows rows) const {
    std::vector<double> numbers;
    for (const std::string& cell : rows[0].cells) {
      if (is_number(cell)) numbers.push_back(parse_real(cell).value_or(0));
    }
    const bool rise = numbers.size() > 2 &&
                      std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end();
    return !numbers.empty() && !rise && std::ranges::none_of(rows[0].cells, names_a_label) &&
           words_above_numbers(rows) == 1;
  }

  [[noreturn]] void refuse_doubt(const Sampled& first) const {
    throw InputError(path_, first.line,
                     "this could be a header or a row; add --header yes or --header no");
  }

  /// As numpy.savetxt writes one, with whatever separator its caller typed. Empty unless the line
  /// is a comment with a name for each column.
  Cells names_in_comment(const Sampled& line) const {
    if (!line.record.starts_with('#') && !line.record.starts_with('%')) return {};
    const std::string_view text = std::string_view(line.record).substr(1);
    std::vector<std::string_view> views;
    std::string scratch;
    for (const char separator : {dialect_.separator, ',', ' '}) {
      if (!split_record(text, separator, views, scratch) || views.size() != dialect_.width)
        continue;
      Cells names(views.begin(), views.end());
      const bool distinct = std::set(names.begin(), names.end()).size() == names.size();
      if (distinct && words_in(names) > 0 &&
          (separator == dialect_.separator || std::ranges::any_of(names, names_a_label)))
        return names;
    }
    return {};
  }

  /// The last comment that names a label, for units or a rule may follow it; or else the last line.
  bool read_commented_header(Rows preamble) {
    const auto has_label = [&](const Sampled& line) {
      return std::ranges::any_of(names_in_comment(line), names_a_label);
    };
    const auto found = std::find_if(preamble.rbegin(), preamble.rend(), has_label);
    const Sampled& header = found != preamble.rend() ? *found : preamble.back();
    const Cells names = names_in_comment(header);
    if (!names.empty()) take_names(header, names);
    return !names.empty();
  }

  /// R writes no name above the names of its rows, and a separator may end every row but this one.
  bool read_short_header(const Sampled& above, Rows rows) {
    Cells names = above.cells;
    if (is_comment(above) || names.size() + 1 != dialect_.width || names.size() < 2) return false;
    const auto ends_empty = [](const Sampled& row) { return row.cells.back().empty(); };
    if (std::ranges::all_of(rows, ends_empty)) {
      take_names(above, names);
      return true;
    }
    std::set<std::string> seen;
    const auto names_its_row = [&](const Sampled& row) {
      const std::string& name = row.cells[0];
      return (parse_integer(name) || is_word(name)) && seen.insert(name).second;
    };
    if (!options_.header && !std::ranges::all_of(rows, names_its_row)) {
      throw InputError(path_, above.line,
                       "this has one cell fewer than the rows below; add --header yes if their "
                       "first cells only name them, or --header no if it is a title");
    }
    names.insert(names.begin(), "");
    take_names(above, names);
    if (!options_.header) {
      warn(above,
           "this header is one cell short, as R writes it, so the first column is ignored as the "
           "names of the rows; if it is a title, add --header no");
    }
    return true;
  }

  void take_names(const Sampled& header, const Cells& cells) {
    std::set<std::string> seen;
    for (std::string_view cell : cells) {
      const bool marked = options_.reader_version > 1 ? cell.starts_with('#') && cell.size() > 1
                                                      : cell.starts_with("# ");
      if (dialect_.names.empty() && marked) cell = trim(cell.substr(1));
      const std::string& name = dialect_.names.emplace_back(as_utf8(cell));
      if (name.empty() || seen.insert(name).second) continue;
      throw InputError(path_, header.line,
                       fmt::format("two columns are named {}; rename one or, if the file has no "
                                   "header, add --header no",
                                   quote(name)));
    }
    dialect_.names.resize(dialect_.width);
    dialect_.header_record = header.record;
  }

  /// It takes two columns of numbers to tell such a row from one with a slip in it.
  void refuse_units(Rows rows) const {
    const Cells& cells = rows[0].cells;
    if (options_.reader_version < 2 || cells.size() != dialect_.width || numbers_in(cells) > 0 ||
        numbers_in(rows[1].cells) < 2 || is_comment(rows[0]) ||
        trim(rows[0].record) == trim(dialect_.header_record) || words_above_numbers(rows) == 0)
      return;
    throw InputError(
        path_, rows[0].line,
        "this looks like a row of units, or a second line of the header; remove it, or "
        "make it a comment by putting \"# \" before it");
  }

  void warn(const Sampled& one, std::string_view text) const {
    share_.warn(fmt::format("{}:{}: {}", printable(path_), one.line, text));
  }

  const std::string& path_;
  const TableOptions& options_;
  const Share& share_;
  Dialect& dialect_;
};

}  // namespace

Rows find_header(const std::string& path, Rows sample, const TableOptions& options,
                 const Share& share, Dialect& dialect) {
  return HeaderFinder(path, options, share, dialect).find(sample);
}

}  // namespace drover
