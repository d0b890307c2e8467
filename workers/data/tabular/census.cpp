#include "drover/workers/data/tabular/census.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/draft.h"
#include "drover/workers/data/tabular/spelling.h"
#include "drover/workers/data/tabular/vocabulary.h"

namespace drover {
namespace {

using Role = Schema::Role;

constexpr std::size_t kMostWords = 1000;
constexpr std::size_t kFewValues = 20;

constexpr double kLargest = 1e100;

std::string place_of(const Cell& cell, const TableRows& rows) {
  return fmt::format("{}: {}", printable(rows.where()), quote(cell.text));
}

/// All that one column holds. Every row has a say in what kind of column it is, but only training
/// rows in its scaling and in the words that get an input.
struct Contents {
  std::size_t most_distinct = kFewValues;  // Past these, counting stops.
  std::size_t most_words = kMostWords;
  bool all_text = false;

  std::size_t numbers = 0, texts = 0, missing = 0;
  bool whole = true;
  std::set<double> distinct;
  Vocabulary words, words_for_missing;
  Moments trained_numbers;
  std::vector<bool> trained_words;       // By their numbers in `words`.
  std::string first_text, first_number;  // As they were written, and where.

  /// Returns the cell as a Draft keeps it.
  double add(const Cell& cell, const TableRows& rows, bool trained) {
    if (cell.is != Cell::Is::number || all_text) return add_other(cell, rows, trained);
    const double x = cell.number;
    if (numbers++ == 0 || std::abs(x) > kLargest) note_number(cell, rows);
    if (trained) trained_numbers.add(x);
    if (whole && distinct.size() <= most_distinct) distinct.insert(x);
    whole = whole && x == std::floor(x);
    return x;
  }

  [[gnu::cold]] void note_number(const Cell& cell, const TableRows& rows) {
    first_number = place_of(cell, rows);
    if (std::abs(cell.number) > kLargest)
      throw InputError(first_number + " is too large a number; mend or remove it");
  }

  double add_other(const Cell& cell, const TableRows& rows, bool trained) {
    if (cell.is == Cell::Is::missing) {
      ++missing;
      if (!cell.text.empty() && words_for_missing.size() < kFewValues)
        words_for_missing.add(as_utf8(cell.text));
      return std::numeric_limits<double>::quiet_NaN();
    }
    if (texts++ == 0) first_text = place_of(cell, rows);
    std::optional<std::size_t> word = words.find(cell.text);
    if (!word && words.size() <= most_words) word = words.add(as_utf8(cell.text));
    if (word && trained) {
      trained_words.resize(words.size());
      trained_words[*word] = true;
    }
    return static_cast<double>(word.value_or(0));  // A column with more words is refused.
  }

  std::vector<std::string> sorted_words() const {
    std::vector<std::string> sorted = words.words();
    std::ranges::sort(sorted);
    return sorted;
  }

  std::vector<std::string> sorted_trained_words() const {
    std::vector<std::string> sorted;
    for (std::size_t word = 0; word < trained_words.size(); ++word) {
      if (trained_words[word]) sorted.push_back(words.words()[word]);
    }
    std::ranges::sort(sorted);
    return sorted;
  }

  bool looks_like_classes() const {
    return missing == 0 && (numbers == 0 ? words.size() <= kFewValues
                                         : texts == 0 && whole && distinct.size() <= kFewValues);
  }

  void standardise(Schema::Column& column) const {
    const Scaling scaling = trained_numbers.scaling();
    column.mean = scaling.mean;
    column.scale = scaling.scale;
  }
};

class Census {
 public:
  Census(const TableRows& rows, const TableOptions& options, const Share& share)
      : contents_(rows.width()), share_(share), draft_(share) {
    schema_.has_header = !rows.names().empty();
    schema_.columns.resize(rows.width());
    for (std::size_t i = 0; i < rows.names().size(); ++i) schema_.columns[i].name = rows.names()[i];
    // Where pandas and R put the names of the rows.
    if (schema_.has_header && (rows.names()[0].empty() || rows.names()[0] == "Unnamed: 0"))
      schema_.columns[0].role = Role::ignored;
    for (const std::string& name : options.ignored)
      schema_.columns[find_column(schema_, name, "ignore-columns")].role = Role::ignored;
    for (const std::string& name : options.text_columns)
      contents_[find_column(schema_, name, "text-columns")].all_text = true;

    if (rows.ends_with_labels()) {
      label_ = rows.width() - 1;
    } else if (!options.label_column.empty()) {
      label_ = find_column(schema_, options.label_column, "label-column");
    } else {
      label_ = label_by_name();
    }
    if (label_) schema_.columns[*label_].role = Role::label;
    for (std::size_t i = label_.value_or(rows.width() - std::min<std::size_t>(rows.width(), 3));
         i < label_.value_or(rows.width() - 1) + 1; ++i) {
      contents_[i].most_distinct = contents_[i].most_words =
          Profile::kMaxClasses;  // It may be the label.
    }
  }

  void count(TableRows& rows, const std::string& path, bool first_file) {
    if (!first_file) draft_.reset();  // A glob is dealt by other rules.
    std::vector<std::optional<std::size_t>> places;
    if (!first_file) places = match_columns(schema_, rows, path, true);
    while (places.size() < contents_.size()) {
      places.push_back(schema_.columns[places.size()].role == Role::ignored
                           ? std::nullopt
                           : std::optional(places.size()));
    }
    std::vector<double> kept(places.size());
    const Holdout holdout = share_.holdout.in_file(path);
    for (std::size_t row = 0; rows.next(); ++row, ++rows_) {
      throw_if_stopped(share_.stop);
      const std::span<const Cell> cells = rows.cells();
      const bool trained = holdout.side_of(row) == Side::train;
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (const std::optional<std::size_t> place = places[i])
          kept[i] = contents_[i].add(cells[*place], rows, trained);
      }
      if (draft_) draft_->offer(row, kept, holdout);
    }
  }

  Findings conclude(const std::string& path, Goal goal) && {
    if (rows_ == 0) throw InputError(path, "it has no rows below its header");
    for (std::size_t i = 0; i < contents_.size(); ++i) {
      if (contents_[i].missing == rows_ && i != label_) schema_.columns[i].role = Role::ignored;
    }
    const std::size_t label = label_ ? *label_ : label_by_contents(path);
    for (std::size_t i = 0; i < contents_.size(); ++i) {
      if (schema_.columns[i].role == Role::ignored) continue;
      refuse_mixture(i);
      i == label ? settle_label(i, goal) : settle_input(i, path);
      refuse_respelling(i, path);
    }
    if (!label_ && rows_ > 1 &&
        contents_[label].words.size() + contents_[label].distinct.size() == 1 &&
        contents_[label].whole && !schema_.numeric_target) {
      throw InputError(path, fmt::format("{} was taken for the label, but is the same in every "
                                         "row; name the label with --label-column",
                                         schema_.title_of(label)));
    }
    if (schema_.inputs() == 0)
      throw InputError(path,
                       "it has a label, but no other column to learn from; check its separators");
    std::vector<Vocabulary> vocabularies;
    for (Contents& contents : contents_) vocabularies.push_back(std::move(contents.words));
    return {schema_, draft_ ? std::move(*draft_).encode(schema_, vocabularies) : std::nullopt};
  }

 private:
  /// A column named y may well be an input, beside x and z.
  std::optional<std::size_t> label_by_name() const {
    for (const std::string_view name : {"label", "target", "class"}) {
      const auto found = std::ranges::find_if(schema_.columns, [&](const Schema::Column& column) {
        return column.role != Role::ignored && plain_name(column.name) == name;
      });
      if (found != schema_.columns.end()) return found - schema_.columns.begin();
    }
    return std::nullopt;
  }

  /// The last, unless there is no header and only the first could be classes.
  std::size_t label_by_contents(const std::string& path) const {
    std::size_t last = contents_.size();
    while (last > 0 && schema_.columns[last - 1].role == Role::ignored) --last;
    if (last-- == 0) throw InputError(path, "every column is empty or ignored");
    const Contents& first = contents_[0];
    const bool varies = first.words.size() + first.distinct.size() > 1;
    return !schema_.has_header && varies && first.looks_like_classes() &&
                   contents_[last].texts == 0 && !contents_[last].looks_like_classes() &&
                   rows_ > 2 * kFewValues
               ? 0
               : last;
  }

  void refuse_mixture(std::size_t i) const {
    const Contents& contents = contents_[i];
    if (contents.texts == 0 || contents.numbers == 0) return;
    const bool few_texts = contents.texts <= contents.numbers;
    throw InputError(fmt::format(
        "{} in {} is {}; mend it, or name that column in --text-columns or --ignore-columns",
        few_texts ? contents.first_text : contents.first_number, schema_.title_of(i),
        few_texts ? "text among numbers" : "a number among text"));
  }

  void refuse_respelling(std::size_t i, const std::string& path) const {
    const auto twins =
        contents_[i].all_text ? std::nullopt : find_respelling(contents_[i].sorted_words());
    if (!twins) return;
    throw InputError(path,
                     fmt::format("{} holds both {} and {}; spell them alike or, if they do differ, "
                                 "name that column in --text-columns",
                                 schema_.title_of(i), quote(twins->first), quote(twins->second)));
  }

  void settle_input(std::size_t i, const std::string& path) {
    const Contents& contents = contents_[i];
    Schema::Column& column = schema_.columns[i];
    schema_.missing_cells += contents.missing;
    if (contents.trained_numbers.count == 0 && contents.trained_words.empty()) {
      column.role = Role::ignored;  // Only held-out rows fill it.
      return;
    }
    if (contents.texts == 0) return contents.standardise(column);

    const std::size_t words = contents.words.size();
    if (words > kMostWords ||
        (words > kFewValues && 2 * words > contents.texts && !contents.all_text)) {
      throw InputError(
          path,
          fmt::format(
              "{} holds {} different texts, as names or dates would; add it to --ignore-columns",
              schema_.title_of(i),
              words > kMostWords ? "over " + format_count(kMostWords) : std::to_string(words)));
    }
    column.role = Role::text;
    column.words = contents.sorted_trained_words();
  }

  void settle_label(std::size_t i, Goal goal) {
    Contents& contents = contents_[i];
    Schema::Column& column = schema_.columns[i];
    column.role = Role::label;
    if (contents.texts == 0) {
      const std::size_t distinct = contents.distinct.size();
      const bool amounts =
          !contents.whole ||
          (distinct > kFewValues && (distinct > rows_ / 10 || distinct > contents.most_distinct));
      schema_.numeric_target = goal == Goal::regression || (goal == Goal::automatic && amounts);
      if (schema_.numeric_target) contents.standardise(column);
    } else if (goal == Goal::regression || contents.words.size() > contents.most_words) {
      throw InputError(fmt::format(
          "{} is the label, in {}, and {}; choose another with --label-column", contents.first_text,
          schema_.title_of(i),
          goal == Goal::regression ? "regression needs a number" : "there are too many classes"));
    } else {
      // A class may well be called None.
      for (const std::string& word : contents.words_for_missing.words()) contents.words.add(word);
      column.words = contents.sorted_words();
    }
  }

  Schema schema_;
  std::vector<Contents> contents_;
  std::optional<std::size_t> label_;
  const Share& share_;
  std::optional<Draft> draft_;
  std::size_t rows_ = 0;
};

}  // namespace

Findings take_census(const std::vector<std::string>& paths, const RowsOpener& open,
                     const TableOptions& options, Goal goal, const Share& share) {
  std::optional<Census> census;
  for (const std::string& path : paths) {
    const std::unique_ptr<TableRows> rows = open(path);
    const bool first = !census;
    if (first) census.emplace(*rows, options, share);
    census->count(*rows, path, first);
  }
  return std::move(census).value().conclude(paths.front(), goal);
}

}  // namespace drover
