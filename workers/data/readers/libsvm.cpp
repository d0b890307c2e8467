#include "drover/workers/data/readers/libsvm.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/foreign_formats.h"
#include "drover/workers/data/ids.h"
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

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

std::optional<std::uint64_t> parse_index(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  std::uint64_t index = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), index);
  if (parsed.ec != std::errc() || parsed.ptr != text.end()) return std::nullopt;
  return index;
}

bool fits_float(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max();
}

constexpr std::uint64_t kEndless = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint64_t kWidest = std::numeric_limits<std::int64_t>::max();

/// A little less than one read, so that its last line usually comes with it. It also decides which
/// rows are held out, so saved runs depend on it.
constexpr std::size_t kBlock = 15 << 16;

/// Appends lines to a Dataset.
class Parser {
 public:
  Parser(const std::string& path, bool labelled, Format format, bool external_weights = false)
      : path_(path),
        labelled_(labelled),
        external_weights_(external_weights),
        format_(format),
        lines_(path) {
    data_.storage = Storage::sparse;
    data_.starts = {0};
  }

  /// The next line that starts before `end` and holds a row, without its comment.
  std::optional<std::string_view> next_row(std::uint64_t end = kEndless) {
    while (lines_.offset() < end) {
      const std::uint64_t block_start = lines_.offset() / kBlock * kBlock;
      const std::optional<std::string_view> line = lines_.next();
      if (!line) break;
      const std::string_view row =
          trim(line->substr(0, format_ == Format::vw ? line->size() : line->find('#')));
      if (row.empty()) continue;
      place_ = std::max(next_place_, block_start);
      next_place_ = place_ + 1;
      return row_ = row;
    }
    return std::nullopt;
  }

  void append(std::string_view row) {
    if (format_ == Format::vw) return append_vw(row);
    const std::string_view first = take_word(row);
    data_.labels.push_back(labelled_ ? parse_label(without_weight(first)) : 0);
    if (labelled_ && without_weight(first) != first) set_weight(first.substr(first.find(':') + 1));
    if (!labelled_ && has(without_weight(first), ":") && !first.starts_with("qid:"))
      append_feature(first);
    while (!row.empty()) {
      if (format_ != Format::libffm && append_plain_feature(row)) continue;
      const std::string_view word = take_word(row);
      if (!word.starts_with("qid:")) append_feature(word);
    }
    end_row();
  }

  double label_of(std::string_view row) const {
    if (format_ == Format::vw) row = row.substr(0, row.find('|'));
    return parse_label(without_weight(take_word(row)));
  }

  /// Throws if `row` is malformed, and keeps nothing.
  void check(std::string_view row) {
    append(row);
    data_.clear();
  }

  /// Makes room for `times` what has been read, so that the arrays are not copied as they grow.
  void expect(double times) {
    const auto entries = static_cast<std::size_t>(times * static_cast<double>(data_.values.size()));
    data_.columns.reserve(entries);
    data_.values.reserve(entries);
  }

  /// Numbers the last row without the rows of earlier blocks, which a worker may not have read.
  std::uint64_t place() const { return place_; }
  std::int64_t repeats() const { return repeats_; }
  bool labelled() const { return labelled_; }
  Format format() const { return format_; }
  LineReader& lines() { return lines_; }
  Dataset& data() { return data_; }

 private:
  [[noreturn]] void refuse(std::string_view word, std::string_view problem) const {
    const std::optional<std::string_view> format =
        format_ == Format::libsvm ? sparse_format(row_) : std::nullopt;
    if (format && *format != kPlainLibsvm) throw InputError(path_, lines_.line_number(), *format);
    throw InputError(path_, lines_.line_number(), fmt::format("{} {}", quote(word), problem));
  }

  std::string_view without_weight(std::string_view label) const {
    return format_ == Format::weighted_libsvm ? label.substr(0, label.find(':')) : label;
  }

  void set_weight(std::string_view word) {
    const double weight = parse_real(word).value_or(-1);
    if (!is_weight(weight)) refuse(word, kIsNoWeight);
    if (external_weights_)
      refuse(word, "is a weight, and --weights-from gives others; leave that out");
    data_.set_weight(weight);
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
    if (has(word, "|")) refuse(word, "is separated by |; save the table with commas or tabs");
    if (has(word, ":"))
      refuse(word,
             "stands where the label should; start the line with one or, if it is label:weight, "
             "add --format weighted-libsvm");
    refuse(word, "is not a numeric label; give each class a number, or start a comment with #");
  }

  /// Takes " 12:0.5" from the start of `rest` in one pass, or else leaves it alone.
  bool append_plain_feature(std::string_view& rest) {
    constexpr int kMostDigits = 18;  // So that it neither overflows nor is the bias's.
    const char* end = rest.data() + rest.size();
    const char* first = rest.data() + 1;
    const char* next = first;
    std::uint64_t index = 0;
    for (; next < end && is_digit(*next); ++next) index = 10 * index + (*next - '0');
    if (next == first || next - first > kMostDigits || end - next < 2 || *next != ':') return false;

    double value = *++next - '0';
    if (is_digit(*next) && (next + 1 == end || next[1] == ' ')) {
      ++next;
    } else {
      const auto parsed = fast_float::from_chars(next, end, value);
      next = parsed.ptr;
      if (parsed.ec != std::errc() || (next < end && *next != ' ') || !fits_float(value))
        return false;
    }
    add(index, value);
    rest = {next, end};
    return true;
  }

  /// LABEL [IMPORTANCE] [TAG]|NAMESPACE[:SCALE] NAME[:VALUE]... |NAMESPACE...
  void append_vw(std::string_view row) {
    const std::size_t bar = row.find('|');
    if (bar == std::string_view::npos) refuse(row, "has no | before its features; add one");
    std::string_view head = row.substr(0, bar);
    if (labelled_ && trim(head).empty()) refuse(row, "has no label; start the line with one");
    data_.labels.push_back(labelled_ ? parse_label(take_word(head)) : 0);
    head = head.substr(0, std::min(head.rfind(' '), head.find('\'')));  // Without the tag.
    if (const std::string_view importance = take_word(head); labelled_ && !importance.empty())
      set_weight(importance);
    if (labelled_ && !trim(head).empty())
      refuse(trim(head), "is a base, which is not read; remove it");

    for (row.remove_prefix(bar); !row.empty();) {
      std::string_view section = row.substr(1, row.find('|', 1) - 1);
      row.remove_prefix(1 + section.size());
      const bool named = !section.starts_with(' ') && !section.starts_with('\t');
      const auto [space, scale] = name_and_value(named ? take_word(section) : "");
      for (std::string_view word; !(word = take_word(section)).empty();) {
        const auto [name, value] = name_and_value(word);
        add_finite(word, ids::key_of(1, name_.assign(space).append("^").append(name)),
                   scale * value);
      }
    }
    end_row();
  }

  std::pair<std::string_view, double> name_and_value(std::string_view word) const {
    const std::size_t colon = word.find(':');
    if (colon == std::string_view::npos) return {word, 1};
    const std::optional<double> value = parse_real(word.substr(colon + 1));
    if (!value) refuse(word, "is not name:number; remove the colon from the name");
    return {word.substr(0, colon), *value};
  }

  /// FIELD:INDEX:VALUE
  void append_ffm_feature(std::string_view word) {
    const std::size_t first = word.find(':');
    const std::size_t last = word.rfind(':');
    const auto field = parse_index(word.substr(0, first));
    const auto index = parse_index(word.substr(first + 1, last - first - 1));
    const auto value = parse_real(word.substr(last + 1));
    if (first == last || !field || !index || !value)
      refuse(word, "is not field:index:value, as in 2:17:0.5");
    if (*field >= ids::kMostFields || ids::field_of(*index) > 0)
      refuse(word, "needs a field under 30,000 and an index under 2^48; renumber it");
    add_finite(word, ids::first_key_of(*field + 1) | *index, *value);
  }

  void end_row() {
    sort_row();
    data_.starts.push_back(data_.values.size());
  }

  void append_feature(std::string_view word) {
    if (format_ == Format::libffm) return append_ffm_feature(word);
    const std::size_t colon = word.find(':');
    const std::optional<std::uint64_t> index = parse_index(word.substr(0, colon));
    const std::optional<double> value =
        colon == std::string_view::npos ? std::nullopt : parse_real(word.substr(colon + 1));
    if (!index && value && word.find_first_not_of("-0123456789") == colon && colon > 0) {
      refuse(word, "has an index outside 0 to 2^64 - 1; renumber the features");
    }
    if (!index || !value) {
      refuse(word, has(word, ",")          ? "is not index:value; write decimals with a point"
                   : lines_.unterminated() ? "is not index:value; the file may be cut off"
                                           : "is not index:value, as in 12:0.5");
    }
    if (*index == kBiasIndex)
      refuse(word, "has the one index that is kept for the bias; renumber it");
    add_finite(word, *index, *value);
  }

  void add_finite(std::string_view word, std::uint64_t index, double value) {
    if (!fits_float(value)) refuse(word, "is not finite as a 32-bit float; mend or remove it");
    add(index, value);
  }

  void add(std::uint64_t index, double value) {
    data_.add_entry(index, static_cast<float>(value));
    in_order_ = in_order_ && index >= least_next_ && index < kEndless;
    least_next_ = index + 1;
    data_.shape.channels = std::max(data_.shape.channels, std::min(index, kWidest - 1) + 1);
  }

  /// Makes the order of the pairs irrelevant, and sums those of one index.
  void sort_row() {
    least_next_ = 0;
    if (std::exchange(in_order_, true)) return;
    const std::size_t first = data_.starts.back();
    pairs_.clear();
    for (std::size_t entry = first; entry < data_.values.size(); ++entry) {
      pairs_.emplace_back(data_.column(entry), data_.values[entry]);
    }
    std::ranges::sort(pairs_);
    sum_repeats();
    data_.columns.resize(first);
    data_.values.resize(first);
    if (!data_.upper_columns.empty()) data_.upper_columns.resize(first);
    for (const auto& [index, value] : pairs_) data_.add_entry(index, value);
  }

  /// Hashed features collide, and their values then add up.
  void sum_repeats() {
    auto last = pairs_.begin();
    for (auto pair = last + 1; pair != pairs_.end(); ++pair) {
      if (pair->first != last->first) {
        *++last = *pair;
        continue;
      }
      last->second += pair->second;
      ++repeats_;
      if (!std::isfinite(last->second))
        refuse(fmt::format("{}:", last->first), "sums to more than a 32-bit float holds; mend it");
    }
    pairs_.erase(last + 1, pairs_.end());
  }

  using Pair = std::pair<std::uint64_t, float>;

  const std::string& path_;
  bool labelled_;
  bool external_weights_;
  Format format_;
  LineReader lines_;
  Dataset data_;
  std::string_view row_;  // The last.
  std::uint64_t place_ = 0, next_place_ = 0;
  bool in_order_ = true;  // Of the row so far.
  std::uint64_t least_next_ = 0;
  std::vector<Pair> pairs_;
  std::string name_;
  std::int64_t repeats_ = 0;
};

/// Each worker parses only its own rows. Before one complains, it looks for an earlier fault in
/// the others', so that the user is shown the first, whichever worker speaks.
void refuse_first_fault(const std::string& path, std::uint64_t end, const Share& share,
                        const Parser& failed) {
  Parser parser(path, failed.labelled(), failed.format());
  while (const std::optional<std::string_view> row = parser.next_row(end)) {
    throw_if_stopped(share.stop);
    parser.check(*row);
  }
}

/// Reads the rows that start before `end`, keeps all or only the share's, and returns their count.
std::size_t read_rows(Parser& parser, const std::string& path, std::uint64_t end,
                      const Share& share, bool keep_all) {
  std::size_t rows = 0;
  for (; const std::optional<std::string_view> row = parser.next_row(end); ++rows) {
    throw_if_stopped(share.stop);
    try {
      if (keep_all) {
        share.note_side(parser.place(), parser.data());
      } else if (!share.claims(rows, share.dealer != nullptr ? parser.label_of(*row) : 0,
                               parser.data(), parser.place())) {
        continue;
      }
      parser.append(*row);
    } catch (const InputError&) {
      if (share.count > 1) refuse_first_fault(path, parser.lines().offset(), share, parser);
      throw;
    }
    share.relieve(path, parser.data());
  }
  return rows;
}

/// With fewer, a file that is sorted by label would give a worker too few of the classes.
constexpr std::size_t kFewestBlocksEach = 16;

void read_own_blocks(Parser& parser, const std::string& path, std::uint64_t size,
                     const Share& share) {
  const std::size_t each = ceil_div(size, kBlock * share.count);
  for (std::size_t turn = 0; turn < each; ++turn) {
    const std::size_t number = turn * share.count + share.index;
    const Range block = share.holdout.by_place()
                            ? Range{0, size}.overlap({number * kBlock, (number + 1) * kBlock})
                            : even_part(size, each * share.count, number);
    if (block.size() == 0) break;
    parser.lines().skip_to(block.begin);
    read_rows(parser, path, block.end, share, true);
    if (turn > 0) continue;
    parser.expect(
        std::min(1.1 * static_cast<double>(each), share.room() / (parser.data().memory() + 1)));
  }
}

}  // namespace

Dataset read_libsvm(const std::string& path, const Share& share, bool may_be_empty, bool labelled,
                    Format format) {
  Parser parser(path, labelled, format, share.weights != nullptr);
  const std::uint64_t size = parser.lines().plain_size().value_or(0);
  if (share.dealer == nullptr && !share.by_rows &&
      size >= kFewestBlocksEach * kBlock * share.count) {
    read_own_blocks(parser, path, size, share);
  } else {
    const std::size_t rows = read_rows(parser, path, kEndless, share, false);
    if (rows == 0 && !may_be_empty)
      throw InputError(path, "the file is empty, or holds only comments");
  }
  if (parser.repeats() > 0)
    share.warn("indices that were repeated within a row, whose values were summed",
               parser.repeats());
  return std::move(parser.data());
}

}  // namespace drover
