#include "drover/workers/data/tabular/dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/records.h"

namespace drover {
namespace {

struct Sampled {
  std::size_t line;
  std::string record;
  std::vector<std::string> cells;
};
using Sample = std::vector<Sampled>;

bool is_number(const std::string& cell) {
  return parse_shown_number(cell, '.') || parse_shown_number(cell, ',');
}

bool is_word(const std::string& cell) {
  return !means_missing(cell) && !is_number(cell);
}

/// The first records that are not blank.
Sample take_sample(const std::string& path, char separator) {
  constexpr std::size_t kMostRecords = 300;
  constexpr std::size_t kMostBytes = 1 << 20;
  Sample sample;
  std::vector<std::string_view> cells;
  std::string scratch;
  Records records(path, separator);
  for (std::size_t bytes = 0;
       sample.size() < kMostRecords && (bytes < kMostBytes || sample.size() < 8);) {
    const std::optional<std::string_view> record = records.next();
    if (!record) break;
    if (static_cast<std::size_t>(std::ranges::count(*record, separator)) >=
        TableRows::kMostColumns) {
      throw InputError(path, records.line_number(),
                       fmt::format("a table may have at most {} columns; use LIBSVM",
                                   format_count(TableRows::kMostColumns)));
    }
    split_record(*record, separator, cells, scratch);
    if (std::ranges::all_of(cells, &std::string_view::empty)) continue;
    sample.push_back({records.line_number(), std::string(*record), {cells.begin(), cells.end()}});
    bytes += record->size();
  }
  return sample;
}

/// The commonest count of cells, and how many records have it.
std::pair<std::size_t, std::size_t> usual_width(const Sample& sample) {
  std::map<std::size_t, std::size_t> records;
  for (const Sampled& one : sample) ++records[one.cells.size()];
  if (records.size() > 1) records.erase(1);  // Titles and comments may outnumber the rows.
  std::pair<std::size_t, std::size_t> usual;
  for (const auto& entry : records)
    usual = entry.second >= usual.second ? std::pair(entry.first, entry.second) : usual;
  return usual;
}

/// The one that cuts most records alike. On a tie, a comma is a decimal mark, and a space is in a
/// name.
char find_separator(const std::string& path) {
  char best = ',';
  double best_share = 0;
  for (const char separator : {'\t', ';', ',', ' '}) {
    Sample sample;
    try {
      sample = take_sample(path, separator);
    } catch (const InputError&) {
      continue;  // If the file is at fault, and not this guess, that is found again.
    }
    const auto [width, records] = usual_width(sample);
    const double share =
        width > 1 ? static_cast<double>(records) / static_cast<double>(sample.size()) : 0;
    if (share > best_share + (best_share > 0.5 ? 0.3 : 0) && (separator != ' ' || share > 0.5)) {
      best = separator;
      best_share = share;
    }
  }
  return best;
}

/// A title, a comment or a note, which a spreadsheet pads with separators. A row of data that is
/// merely short has no words where the others have none.
bool is_preamble(std::span<const Sampled> from, std::size_t width) {
  const std::vector<std::string>& cells = from[0].cells;
  const auto filled = [](const Sampled& one) {
    return one.cells.size() - std::ranges::count(one.cells, "");
  };
  if (cells.size() != width) return is_word(cells[0]);
  return from.size() > 1 && filled(from[0]) <= std::min<std::size_t>(2, width / 2) &&
         filled(from[0]) < filled(from[1]) && is_word(cells[0]) &&
         std::ranges::none_of(from[1].cells, is_number);
}

bool counts_from_zero(const std::vector<std::string>& cells) {
  const std::size_t first = cells[0].empty() ? 1 : 0;
  for (std::size_t i = first; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - first)) return false;
  }
  return cells.size() > 3;
}

/// A header has a word above a column of numbers, or else words that their columns never repeat.
bool has_header(const std::string& path, std::span<const Sampled> rows) {
  const std::vector<std::string>& first = rows[0].cells;
  if (counts_from_zero(first)) return true;  // As pandas names columns.
  if (rows.size() == 1) return std::ranges::none_of(first, is_number);

  std::size_t recurring = 0;
  std::size_t strange = 0;
  for (std::size_t column = 0; column < first.size(); ++column) {
    if (!is_word(first[column])) continue;
    std::multiset<std::string> below;
    for (const Sampled& row : rows.subspan(1)) {
      if (row.cells.size() == first.size() && row.cells != first) below.insert(row.cells[column]);
    }
    if (2 * static_cast<std::size_t>(std::ranges::count_if(below, is_number)) > below.size() ||
        (std::ranges::none_of(below, is_word) && std::ranges::any_of(below, is_number))) {
      return true;
    }
    const bool repetitive = 4 * std::set(below.begin(), below.end()).size() <= below.size();
    recurring += below.contains(first[column]) ? 1 : 0;
    strange += repetitive && !below.contains(first[column]) ? 1 : 0;
  }
  const bool numbers = std::ranges::any_of(first, is_number);
  if (recurring > strange || (numbers && strange == 0)) return false;
  if (!numbers && recurring == 0) return true;
  throw InputError(path, rows[0].line,
                   "this could be a header or a row; add --header yes or --header no");
}

std::vector<std::string> names_in(const std::string& path, const Sampled& header) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (std::string_view cell : header.cells) {
    if (names.empty() && cell.starts_with("# ")) cell.remove_prefix(2);  // As NumPy writes it.
    const std::string& name = names.emplace_back(as_utf8(cell));
    if (!name.empty() && !seen.insert(name).second) {
      throw InputError(path, header.line,
                       fmt::format("two columns are named {}; rename one", quote(name)));
    }
  }
  return names;
}

/// By a vote, for a name such as 1.5 may stand among numbers such as 2,25.
std::optional<char> find_decimal_mark(std::span<const Sampled> rows, char separator) {
  std::map<std::optional<char>, std::size_t> votes;
  for (const Sampled& row : rows) {
    for (const std::string& cell : row.cells) ++votes[decimal_mark_of(cell)];
  }
  if (votes[','] > votes['.']) return ',';
  return votes['.'] > 0 || separator == ',' ? std::optional('.') : std::nullopt;
}

}  // namespace

Dialect find_dialect(const std::string& path, const TableOptions& options,
                     std::optional<char> separator) {
  Dialect dialect{separator ? *separator : find_separator(path)};
  const Sample sample = take_sample(path, dialect.separator);
  dialect.width = usual_width(sample).first;

  std::span<const Sampled> rows = sample;
  while (!rows.empty() && is_preamble(rows, dialect.width)) rows = rows.subspan(1);
  if (rows.empty()) throw InputError(path, "the file is empty, or holds only comments");

  dialect.first_line = rows[0].line;
  if (options.header ? *options.header
                     : rows[0].cells.size() == dialect.width && has_header(path, rows)) {
    dialect.names = names_in(path, rows[0]);
    dialect.names.resize(dialect.width);
    dialect.header_record = rows[0].record;
    dialect.first_line += 1;
    rows = rows.subspan(1);
  }
  dialect.decimal_mark =
      options.decimal_mark ? options.decimal_mark : find_decimal_mark(rows, dialect.separator);
  return dialect;
}

}  // namespace drover
