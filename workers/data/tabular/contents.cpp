#include "drover/workers/data/tabular/contents.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "drover/core/text.h"

namespace drover {
namespace {

std::string place_of(const Cell& cell, const TableRows& rows) {
  return fmt::format("{}: {}", printable(rows.where()), quote(cell.text));
}

/// What travels of a column's contents, before its texts, its distinct values and its words.
struct Counts {
  std::size_t numbers, texts, missing, times, first_text_row;
  std::size_t distinct, words, words_for_missing;
  std::size_t whole;
  Moments trained_numbers;
  TimeSpan trained_times;
};

template <class T>
void put(const T& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_text(std::string_view text, std::string& bytes) {
  put(text.size(), bytes);
  bytes += text;
}

template <class T>
T take(std::string_view& bytes) {
  T value{};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

std::string_view take_text(std::string_view& bytes) {
  const auto size = take<std::size_t>(bytes);
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

void put_column(const Contents& c, std::string& bytes) {
  put(Counts{c.numbers, c.texts, c.missing, c.times, c.first_text_row, c.distinct.size(),
             c.words.size(), c.words_for_missing.size(), c.whole ? 1U : 0U, c.trained_numbers,
             c.trained_times},
      bytes);
  put_text(c.first_text, bytes);
  put_text(c.first_too_large, bytes);
  for (const double x : c.distinct) put(x, bytes);
  for (std::size_t word = 0; word < c.words.size(); ++word) {
    put_text(c.words.words()[word], bytes);
    put<bool>(word < c.trained_words.size() && c.trained_words[word], bytes);
  }
  for (const std::string& word : c.words_for_missing.words()) put_text(word, bytes);
}

void add_column(std::string_view& bytes, Contents& c) {
  const auto more = take<Counts>(bytes);
  const std::string_view first_text = take_text(bytes);
  const std::string_view too_large = take_text(bytes);
  if (more.texts > 0 && (c.texts == 0 || more.first_text_row < c.first_text_row))
    c.first_text = first_text, c.first_text_row = more.first_text_row;
  if (c.first_too_large.empty()) c.first_too_large = too_large;
  c.numbers += more.numbers, c.texts += more.texts, c.missing += more.missing,
      c.times += more.times;
  c.whole = c.whole && more.whole == 1;
  c.trained_numbers += more.trained_numbers;
  c.trained_times += more.trained_times;
  for (std::size_t i = 0; i < more.distinct; ++i) {
    const auto x = take<double>(bytes);
    if (c.distinct.size() <= c.most_distinct) c.distinct.insert(x);
  }
  for (std::size_t i = 0; i < more.words; ++i) {
    const std::string_view word = take_text(bytes);
    c.add_word(word, take<bool>(bytes));
  }
  for (std::size_t i = 0; i < more.words_for_missing; ++i)
    c.words_for_missing.add(take_text(bytes));
}

}  // namespace

void Contents::note_too_large(const Cell& cell, const TableRows& rows) {
  if (first_too_large.empty()) first_too_large = place_of(cell, rows);
}

double Contents::add_other(const Cell& cell, const Row& row) {
  if (cell.is == Cell::Is::missing) {
    ++missing;
    if (!cell.text.empty() && words_for_missing.size() < kFewValues)
      words_for_missing.add(as_utf8(cell.text));
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (const std::optional<double> time = times == texts ? parse_time(cell.text) : std::nullopt) {
    ++times;
    if (row.trained) trained_times.add(*time);
  }
  if (texts++ == 0) first_text = place_of(cell, row.table), first_text_row = row.number;
  return add_word(cell.text, row.trained);
}

double Contents::add_word(std::string_view text, bool trained) {
  if (words.size() > most_words && !trained_words.empty()) return kUnlisted;
  std::optional<std::size_t> word = words.find(text);
  if (!word) word = words.size() > most_words ? 0 : words.add(as_utf8(text));
  if (trained) {
    trained_words.resize(words.size());
    trained_words[*word] = true;
  }
  return words.size() > most_words ? kUnlisted : static_cast<double>(*word);
}

void pool_contents(std::span<Contents> columns, Peers& peers) {
  const auto sum_of = [&](const std::vector<std::string>& all) {
    std::vector<std::string_view> rests(all.begin(), all.end());
    for (Contents& column : columns) {
      column = {column.most_distinct, column.most_words, column.all_text};
      for (std::string_view& rest : rests) add_column(rest, column);
    }
  };
  const auto as_bytes = [&] {
    std::string bytes;
    for (const Contents& column : columns) put_column(column, bytes);
    return bytes;
  };
  sum_of({peers.all_reduce(as_bytes(), [&](const std::vector<std::string>& all) {
    sum_of(all);
    return as_bytes();
  })});
}

std::vector<std::string> Contents::sorted_words() const {
  std::vector<std::string> sorted = words.words();
  std::ranges::sort(sorted);
  return sorted;
}

std::vector<std::string> Contents::sorted_trained_words() const {
  std::vector<std::string> sorted;
  for (std::size_t word = 0; word < trained_words.size(); ++word) {
    if (trained_words[word]) sorted.push_back(words.words()[word]);
  }
  std::ranges::sort(sorted);
  return sorted;
}

bool Contents::looks_like_classes() const {
  return missing == 0 && (numbers == 0 ? words.size() <= kFewValues
                                       : texts == 0 && whole && distinct.size() <= kFewValues);
}

// As hexadecimal ids are, or a few grades such as 0, 1, 2 and 3+.
bool Contents::looks_like_mixed_text() const {
  const bool grades = whole && distinct.size() <= kFewValues && texts >= 2 * words.size();
  return numbers > 0 && (texts > numbers || (grades && 10 * texts >= texts + numbers));
}

NumberTally::NumberTally(std::size_t width,
                         const std::vector<std::pair<std::size_t, std::size_t>>& limits)
    : missing_(width),
      fractions_(width),
      count_(width),
      origin_(width),
      sum_(width),
      squares_(width) {
  for (const auto& [column, limit] : limits) distinct_.push_back({column, limit});
}

void NumberTally::add(std::span<const double> row, bool trained) {
  ++rows_;
  const double* values = row.data();
  double* missing = missing_.data();
  double* fractions = fractions_.data();
  double* count = count_.data();
  double* origin = origin_.data();
  double* sum = sum_.data();
  double* squares = squares_.data();
  const double weight = trained ? 1 : 0;
#pragma omp simd
  for (std::size_t i = 0; i < row.size(); ++i) {
    const double present = std::isnan(values[i]) ? 0 : 1;
    const double x = std::isnan(values[i]) ? 0 : values[i];
    missing[i] += 1 - present;
    fractions[i] += x == std::floor(x) ? 0 : 1;
    origin[i] = count[i] == 0 ? x : origin[i];
    const double difference = weight * present * (x - origin[i]);
    count[i] += weight * present;
    sum[i] += difference;
    squares[i] += difference * difference;
  }
  for (auto& [column, limit, seen] : distinct_) {
    if (fractions[column] == 0 && seen.size() <= limit && !std::isnan(row[column]))
      seen.insert(row[column]);
  }
}

void NumberTally::add_to(std::span<Contents> columns) const {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const auto missing = static_cast<std::size_t>(missing_[i]);
    columns[i].numbers += rows_ - missing;
    columns[i].missing += missing;
    columns[i].whole = columns[i].whole && fractions_[i] == 0;
    if (count_[i] > 0) columns[i].trained_numbers += {count_[i], origin_[i], sum_[i], squares_[i]};
  }
  for (const Distinct& each : distinct_)
    columns[each.column].distinct.insert(each.values.begin(), each.values.end());
}

}  // namespace drover
