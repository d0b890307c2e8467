#include "drover/workers/data/libsvm.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/input_file.h"

namespace drover {
namespace {

/// Removes the first word from `rest`, and returns it.
std::string_view take_word(std::string_view& rest) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const auto* first = std::find_if_not(rest.begin(), rest.end(), is_blank);
  const auto* last = std::find_if(first, rest.end(), is_blank);
  rest = {last, rest.end()};
  return {first, last};
}

bool has(std::string_view text, std::string_view any_of) {
  return text.find_first_of(any_of) != std::string_view::npos;
}

bool fits_float(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max();
}

/// Appends lines to a Dataset.
class Parser {
 public:
  explicit Parser(const std::string& path) : path_(path), lines_(path) {
    data_.storage = Storage::sparse;
    data_.starts = {0};
  }

  /// The next line that holds a row, without its comment.
  std::optional<std::string_view> next_row() {
    while (const std::optional<std::string_view> line = lines_.next()) {
      const std::string_view row = trim(line->substr(0, line->find('#')));
      if (!row.empty()) return row;
    }
    return std::nullopt;
  }

  void append(std::string_view row) {
    const std::string_view label = take_word(row);
    data_.labels.push_back(parse_label(label));
    for (std::string_view word = take_word(row); !word.empty(); word = take_word(row)) {
      if (!word.starts_with("qid:")) append_feature(word);
    }
    sort_row();
    data_.starts.push_back(data_.values.size());
  }

  /// Throws if `row` is malformed, and keeps nothing.
  void check(std::string_view row) {
    append(row);
    data_.labels.clear();
    data_.columns.clear();
    data_.values.clear();
    data_.starts.resize(1);
  }

  Dataset& data() { return data_; }

 private:
  [[noreturn]] void refuse(std::string_view word, std::string_view problem) const {
    throw InputError(path_, lines_.line_number(), fmt::format("{} {}", quote(word), problem));
  }

  double parse_label(std::string_view word) const {
    const std::optional<double> label = parse_real(word);
    if (label && fits_float(*label)) return *label + 0.0;  // -0 is 0.
    if (label) refuse(word, "is not a finite label; mend or remove the row");
    if (has(word, ",;")) {
      refuse(word,
             "is not a label; a LIBSVM line is one number with a decimal point, then "
             "index:value pairs, separated by spaces");
    }
    if (has(word, ":")) refuse(word, "stands where the label should; start the line with one");
    refuse(word, "is not a numeric label; give each class a number, or start a comment with #");
  }

  void append_feature(std::string_view word) {
    const std::size_t colon = word.find(':');
    const std::optional<std::int64_t> index = parse_integer(word.substr(0, colon));
    const std::optional<double> value =
        colon == std::string_view::npos ? std::nullopt : parse_real(word.substr(colon + 1));
    if (!index || !value) {
      refuse(word, has(word, ",")          ? "is not index:value; write decimals with a point"
                   : lines_.unterminated() ? "is not index:value; the file may be cut off"
                                           : "is not index:value, as in 12:0.5");
    }
    if (*index < 0 || std::cmp_greater_equal(*index, Shape::kMaxSize)) {
      refuse(word, fmt::format("has an index outside 0 to {}; renumber the features",
                               format_count(Shape::kMaxSize - 1)));
    }
    if (!fits_float(*value)) refuse(word, "is not finite as a 32-bit float; mend or remove it");
    data_.columns.push_back(static_cast<std::uint32_t>(*index));
    data_.values.push_back(static_cast<float>(*value));
    data_.shape.channels = std::max(data_.shape.channels, static_cast<std::size_t>(*index) + 1);
  }

  /// Makes the order of the pairs irrelevant, and finds an index that is repeated.
  void sort_row() {
    const std::span columns = std::span(data_.columns).subspan(data_.starts.back());
    if (std::ranges::adjacent_find(columns, std::greater_equal()) == columns.end()) return;
    const std::span values = std::span(data_.values).last(columns.size());
    pairs_.clear();
    for (std::size_t i = 0; i < columns.size(); ++i) pairs_.emplace_back(columns[i], values[i]);
    std::ranges::sort(pairs_);
    for (std::size_t i = 0; i < columns.size(); ++i) std::tie(columns[i], values[i]) = pairs_[i];
    if (const auto twice = std::ranges::adjacent_find(columns); twice != columns.end()) {
      refuse(fmt::format("{}:", *twice), "appears twice in the row; keep one");
    }
  }

  const std::string& path_;
  LineReader lines_;
  Dataset data_;
  std::vector<std::pair<std::uint32_t, float>> pairs_;
};

/// Each worker parses only its own rows. Before one complains, it looks for an earlier fault in
/// the others', so that the user is shown the first, whichever worker speaks.
void refuse_first_fault(const std::string& path, std::size_t rows) {
  Parser parser(path);
  for (std::size_t row = 0; row < rows; ++row) parser.check(parser.next_row().value_or("0"));
}

}  // namespace

Dataset read_libsvm(const std::string& path, const Share& share) {
  Parser parser(path);
  std::size_t rows = 0;
  for (; const std::optional<std::string_view> row = parser.next_row(); ++rows) {
    if (!share.owns(rows)) continue;
    throw_if_stopped(share.stop);
    try {
      parser.append(*row);
    } catch (const InputError&) {
      if (share.count > 1) refuse_first_fault(path, rows);
      throw;
    }
    share.require_room(path, parser.data().rows(), parser.data().memory());
  }
  if (rows == 0) throw InputError(path, "the file is empty, or holds only comments");
  return std::move(parser.data());
}

}  // namespace drover
