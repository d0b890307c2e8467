#pragma once

#include <cmath>
#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "drover/workers/data/peers.h"
#include "drover/workers/data/scaling.h"
#include "drover/workers/data/tabular/table_rows.h"
#include "drover/workers/data/tabular/times.h"
#include "drover/workers/data/tabular/vocabulary.h"

namespace drover {

/// All that one column holds. Every row has a say in what kind of column it is, but only training
/// rows in its scaling and in the words that get an input.
struct Contents {
  static constexpr std::size_t kMostWords = 1000;
  static constexpr std::size_t kFewValues = 20;
  static constexpr double kLargest = 1e100;  ///< Past this, sums of squares could overflow.

  std::size_t most_distinct = kFewValues;  ///< Past these, counting stops.
  std::size_t most_words = kMostWords;
  bool all_text = false;  ///< Its numbers are words too.

  std::size_t numbers = 0, texts = 0, missing = 0;
  bool whole = true;
  std::set<double> distinct;
  std::uint64_t small_seen = 0;  ///< A bit for each of those under 64.
  Vocabulary words, words_for_missing;
  Moments trained_numbers;
  std::vector<bool> trained_words;  ///< By their numbers in `words`.
  std::size_t times = 0;            ///< Of its texts, until one is no time.
  TimeSpan trained_times;
  std::string first_text, first_too_large;  ///< As they were written, and where.
  std::size_t first_text_row = 0;           ///< Of the whole data.

  /// A row of the data.
  struct Row {
    const TableRows& table;
    std::size_t number;
    bool trained;
  };
  static constexpr double kUnlisted = -1;

  /// Returns the cell's number, or that of its word, or NaN if it is missing. A word that came too
  /// late to be listed is kUnlisted.
  double add(const Cell& cell, const Row& row) {
    if (cell.is != Cell::Is::number || all_text) return add_other(cell, row);
    const double x = cell.number;
    ++numbers;
    if (std::abs(x) > kLargest) note_too_large(cell, row.table);
    if (row.trained) trained_numbers.add(x);
    if (whole && distinct.size() <= most_distinct) add_distinct(x);
    whole = whole && x == std::floor(x);
    return x;
  }

  double add_word(std::string_view text, bool trained);

  std::vector<std::string> sorted_words() const;
  std::vector<std::string> sorted_trained_words() const;
  bool looks_like_classes() const;
  /// Whether it has both numbers and words, and the words are too common to be slips.
  bool looks_like_mixed_text() const;

 private:
  [[gnu::cold]] void note_too_large(const Cell& cell, const TableRows& rows);
  /// A column of a few small counts would otherwise search the set in every row.
  void add_distinct(double x) {
    const std::uint64_t bit =
        x >= 0 && x < 64 && x == std::floor(x) ? std::uint64_t{1} << static_cast<int>(x) : 0;
    if ((small_seen & bit) == 0) distinct.insert(x);
    small_seen |= bit;
  }
  double add_other(const Cell& cell, const Row& row);
};

/// Gives each of the peers the contents of all their rows. Its words get new numbers.
void pool_contents(std::span<Contents> columns, Peers& peers);

/// The contents of all the columns, for rows that hold only numbers. It takes a row at a time,
/// which vectorises.
class NumberTally {
 public:
  /// Distinct values are kept only in the columns of `limits`, up to the count given for each.
  NumberTally(std::size_t width, const std::vector<std::pair<std::size_t, std::size_t>>& limits);

  /// A missing number is NaN.
  void add(std::span<const double> row, bool trained);
  void add_to(std::span<Contents> columns) const;

 private:
  struct Distinct {
    std::size_t column, limit;
    std::set<double> values;
  };

  std::size_t rows_ = 0;
  std::vector<double> missing_, fractions_;
  std::vector<double> count_, origin_, sum_, squares_;  // As in Moments.
  std::vector<Distinct> distinct_;
};

}  // namespace drover
