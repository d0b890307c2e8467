#include "drover/workers/data/tabular/dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/foreign_formats.h"
#include "drover/workers/data/tabular/header.h"
#include "drover/workers/data/tabular/records.h"

namespace drover {
namespace {

using Sample = std::vector<Sampled>;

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

/// Other formats have rows of equal length too, and would train as tables of words.
void refuse_other_format(const std::string& path, const Sample& sample) {
  const auto format = [](const Sampled& one) { return sparse_format(one.record); };
  const auto foreign = [&](const Sampled& one) { return format(one).has_value(); };
  if (2 * std::ranges::count_if(sample, foreign) <= std::ssize(sample)) return;
  const Sampled& first = *std::ranges::find_if(sample, foreign);
  throw InputError(path, first.line, format(first).value());
}

/// By a vote, for a name such as 1.5 may stand among numbers such as 2,25.
std::optional<char> find_decimal_mark(std::span<const Sampled> rows, char separator) {
  std::map<std::optional<char>, std::size_t> votes;
  for (const Sampled& row : rows) {
    for (const std::string& cell : row.cells)
      ++votes[parse_fortran_number(cell) ? '.' : decimal_mark_of(cell)];
  }
  if (votes[','] > votes['.']) return ',';
  return votes['.'] > 0 || separator == ',' ? std::optional('.') : std::nullopt;
}

}  // namespace

Dialect find_dialect(const std::string& path, const TableOptions& options,
                     std::optional<char> separator, const Share& share) {
  Dialect dialect{separator ? *separator : find_separator(path)};
  const Sample sample = take_sample(path, dialect.separator);
  // A column of times is like LIBSVM, so naming what to do with a column vouches for the table.
  if (options.reader_version > 1 && options.ignored.empty() && options.text_columns.empty())
    refuse_other_format(path, sample);
  dialect.width = usual_width(sample).first;
  const std::span<const Sampled> rows = find_header(path, sample, options, share, dialect);
  dialect.decimal_mark =
      options.decimal_mark ? options.decimal_mark : find_decimal_mark(rows, dialect.separator);
  return dialect;
}

}  // namespace drover
