#include "drover/workers/data/tabular/contents.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "drover/core/text.h"

namespace drover {
namespace {

std::string place_of(const Cell& cell, const TableRows& rows) {
  return fmt::format("{}: {}", printable(rows.where()), quote(cell.text));
}

/// What a tally has of one column, as it travels. Its distinct values follow it.
struct Summary {
  std::size_t numbers, missing, fractions;
  Moments trained;
  std::size_t distinct;
};

template <class T>
void put(const T& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class T>
T take(std::string_view& bytes) {
  T value{};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

void put_column(Summary summary, const std::set<double>& distinct, std::string& bytes) {
  summary.distinct = distinct.size();
  put(summary, bytes);
  for (const double x : distinct) put(x, bytes);
}

void add_column(std::string_view& bytes, Contents& column) {
  const auto summary = take<Summary>(bytes);
  column.numbers += summary.numbers;
  column.missing += summary.missing;
  column.whole = column.whole && summary.fractions == 0;
  column.trained_numbers += summary.trained;
  for (std::size_t i = 0; i < summary.distinct; ++i) column.distinct.insert(take<double>(bytes));
}

}  // namespace

void Contents::note_too_large(const Cell& cell, const TableRows& rows) {
  if (first_too_large.empty()) first_too_large = place_of(cell, rows);
}

double Contents::add_other(const Cell& cell, const TableRows& rows, bool trained) {
  if (cell.is == Cell::Is::missing) {
    ++missing;
    if (!cell.text.empty() && words_for_missing.size() < kFewValues)
      words_for_missing.add(as_utf8(cell.text));
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (const std::optional<double> time = times == texts ? parse_time(cell.text) : std::nullopt) {
    ++times;
    if (trained) trained_times.add(*time);
  }
  if (texts++ == 0) first_text = place_of(cell, rows);
  std::optional<std::size_t> word = words.find(cell.text);
  if (!word && words.size() <= most_words) word = words.add(as_utf8(cell.text));
  if (word && trained) {
    trained_words.resize(words.size());
    trained_words[*word] = true;
  }
  return static_cast<double>(word.value_or(0));  // A column with more words is read again.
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

void NumberTally::add_to(std::span<Contents> columns, Peers* peers) const {
  std::string bytes;
  const std::set<double> none;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const auto kept = std::ranges::find(distinct_, i, &Distinct::column);
    const auto missing = static_cast<std::size_t>(missing_[i]);
    put_column({rows_ - missing, missing, static_cast<std::size_t>(fractions_[i]),
                count_[i] > 0 ? Moments{count_[i], origin_[i], sum_[i], squares_[i]} : Moments()},
               kept == distinct_.end() ? none : kept->values, bytes);
  }
  const auto pool = [&](const std::vector<std::string>& all) {
    std::vector<std::string_view> rests(all.begin(), all.end());
    std::string pooled;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Contents sum;
      for (std::string_view& rest : rests) add_column(rest, sum);
      put_column({sum.numbers, sum.missing, sum.whole ? 0U : 1U, sum.trained_numbers}, sum.distinct,
                 pooled);
    }
    return pooled;
  };
  if (peers != nullptr) bytes = peers->all_reduce(std::move(bytes), pool);
  std::string_view rest = bytes;
  for (Contents& column : columns) add_column(rest, column);
}

}  // namespace drover
