#include "drover/workers/data/tabular/schema_inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/ids.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/contents.h"
#include "drover/workers/data/tabular/encoding.h"
#include "drover/workers/data/tabular/labelled_rows.h"
#include "drover/workers/data/tabular/parse_cache.h"
#include "drover/workers/data/tabular/spelling.h"

namespace drover {
namespace {

using Role = Schema::Role;

constexpr std::size_t kMostWords = Contents::kMostWords;
constexpr std::size_t kFewValues = Contents::kFewValues;
constexpr std::size_t kLastColumns =
    3;  // So many may be the label, for the very last may be empty.

/// What one pass over the rows found out too late, and the next must know from its start.
struct Revisions {
  std::vector<std::size_t> text_columns;
  std::optional<std::size_t> label;
};

void standardise(const Moments& values, Schema::Column& column) {
  const Scaling scaling = values.scaling();
  column.mean = scaling.mean;
  column.scale = scaling.scale;
}

class SchemaInference {
 public:
  SchemaInference(const TableRows& rows, const TableOptions& options, Goal goal, const Share& share,
                  const Revisions& revisions, std::optional<std::size_t> known_rows)
      : options_(options),
        goal_(goal),
        share_(share),
        contents_(rows.width()),
        named_as_text_(rows.width()) {
    schema_.keyed = options.keyed || !options.id_columns.empty();
    schema_.list_separator = options.list_separator;
    // Rows that are skipped are counted when they are read again.
    if (!options.skip_unlabelled && options.supervised)
      cache_.emplace(share, rows.width(), known_rows);
    schema_.has_header = !rows.names().empty();
    schema_.columns.resize(rows.width());
    for (std::size_t i = 0; i < rows.names().size(); ++i) schema_.columns[i].name = rows.names()[i];
    // Where pandas and R put the names of the rows.
    if (schema_.has_header && (rows.names()[0].empty() || rows.names()[0] == "Unnamed: 0"))
      schema_.columns[0].role = Role::ignored;
    for (const std::size_t i : find_columns(schema_, options.ignored, "ignore-columns"))
      schema_.columns[i].role = Role::ignored;
    for (const std::size_t i : find_columns(schema_, options.id_columns, "id-columns"))
      schema_.columns[i].role = Role::id;
    if (!options.weight_column.empty())
      schema_.columns[find_column(schema_, options.weight_column, "weight-column")].role =
          Role::weight;
    for (const std::size_t i : find_columns(schema_, options.text_columns, "text-columns"))
      named_as_text_[i] = contents_[i].all_text = true;
    for (const std::size_t column : revisions.text_columns) contents_[column].all_text = true;
    mark_labels(rows, revisions);
  }

  void forgo_rows() { cache_.reset(); }

  /// With peers, each counts only its own rows, or all those of its own files.
  void count(const RowsOpener& open, std::unique_ptr<TableRows> rows, const std::string& path,
             std::size_t file, bool whole) {
    Places places;
    if (file > 0) places = match_columns(schema_, *rows, path, true);
    for (std::size_t i = 0; i < contents_.size(); ++i) {
      const Role role = schema_.columns[i].role;
      if (file == 0) places.push_back(role == Role::ignored ? std::nullopt : std::optional(i));
      if (role == Role::weight && !places[i])
        throw InputError(
            path, fmt::format("it lacks {}, which holds the weights; add it", schema_.title_of(i)));
    }
    const bool has_text = std::ranges::any_of(contents_, &Contents::all_text);
    if (has_text && !rows->numbers().empty() && options_.reader_version > 1)
      throw InputError(path,
                       "an array holds only numbers; leave --text-columns out, or save it as CSV");
    const Share quiet{.stop = share_.stop};
    if (options_.skip_unlabelled && label_)
      rows = only_labelled(std::move(rows), places_of_labels(schema_, places), quiet);
    announce(places, *rows);
    const bool divided = share_.peers != nullptr && !whole;
    if (divided) rows->restrict_to(share_);
    if (!has_text && !rows->numbers().empty())
      return count_numbers(*rows, path, places, divided, file == 0);
    try {
      count_cells(*rows, path, places, divided, file);
    } catch (const InputError&) {
      if (!divided || share_.count == 1) throw;
      // So that the user is shown the first fault, whichever worker speaks.
      announce(places, *(rows = open(path)));
      for (; rows->next(); rows->cells()) throw_if_stopped(share_.stop);
      throw;
    }
  }

  /// Call it after the last file. Returns whether the rows must be counted again.
  bool revise(const std::string& path, Revisions& revisions) {
    if (tally_) tally_->add_to(contents_);
    for (const Contents& contents : contents_)
      own_words_.push_back(cache_ ? contents.words : Vocabulary());
    if (share_.peers != nullptr) {
      pool_contents(contents_, *share_.peers);
      rows_ = static_cast<std::size_t>(share_.peers->sum(static_cast<double>(rows_)));
    }
    if (rows_ == 0) {
      throw InputError(path, options_.skip_unlabelled ? "it has no rows that have a label"
                                                      : "it has no rows below its header");
    }
    const std::size_t known = revisions.text_columns.size();
    for (std::size_t i = 0; i < contents_.size(); ++i) {
      Schema::Column& column = schema_.columns[i];
      if (contents_[i].missing == rows_ && column.is_input()) column.role = Role::ignored;
      if (contents_[i].looks_like_mixed_text()) revisions.text_columns.push_back(i);
    }
    if (revisions.text_columns.size() > known) return true;
    if (label_ || !options_.supervised) return false;
    label_ = revisions.label = label_by_contents(path);
    return options_.skip_unlabelled && contents_[*label_].missing > 0;
  }

  InferredSchema conclude(const std::string& path) && {
    const std::size_t label = label_.value_or(contents_.size());
    for (std::size_t i = 0; i < contents_.size(); ++i) {
      refuse_words_for_numbers(i);
      if (is_settled(i)) continue;
      refuse_mixture(i);
      i == label || schema_.columns[i].role == Role::label ? settle_label(i)
                                                           : settle_input(i, path);
      if (!is_settled(i)) refuse_respelling(i, path);
    }
    if (schema_.keyed && schema_.fields().size() > ids::kMostFields) {
      throw InputError(path, fmt::format("it has over {} columns of ids or words; use LIBSVM",
                                         format_count(ids::kMostFields)));
    }
    if (guessed_ && rows_ > 1 &&
        contents_[label].words.size() + contents_[label].distinct.size() == 1 &&
        contents_[label].whole && !schema_.numeric_target) {
      throw InputError(path, fmt::format("{} was taken for the label, but is the same in every "
                                         "row; name the label with --label-column",
                                         schema_.title_of(label)));
    }
    if (schema_.numbers() == 0 && schema_.fields().empty())
      throw InputError(path,
                       "it has a label, but no other column to learn from; check its separators");
    if (options_.supervised) warn_of_label(label);
    warn_of_inputs();

    InferredSchema found{schema_, cache_
                                      ? std::move(*cache_).encode(schema_, label_shape_, own_words_)
                                      : std::nullopt};
    // Peers that read together must also read again together.
    if (share_.peers != nullptr && share_.peers->least(found.rows ? 1 : 0) == 0) found.rows.reset();
    return found;
  }

 private:
  void mark_labels(const TableRows& rows, const Revisions& revisions) {
    std::vector<std::size_t> labels(rows.width() - rows.own_width());
    std::iota(labels.begin(), labels.end(), rows.own_width());
    if (labels.empty() && !options_.label_column.empty())
      labels = find_columns(schema_, {options_.label_column}, "label-column");
    label_ = labels.empty() ? label_by_name() : labels.front();
    guessed_ = !label_ && options_.supervised;
    if (guessed_) label_ = revisions.label;
    if (labels.empty() && label_) labels = {*label_};
    for (const std::size_t i : labels) {
      const Role role = std::exchange(schema_.columns[i].role, Role::label);
      if (role != Role::id && role != Role::weight) continue;
      throw InputError(
          fmt::format("--{} names {}, which is the label; leave it out, or name "
                      "another with --label-column",
                      role == Role::id ? "id-columns" : "weight-column", schema_.title_of(i)));
    }
    label_shape_ = label_shape_of(rows, schema_);
    for (std::size_t i =
             label_.value_or(rows.width() - std::min<std::size_t>(rows.width(), kLastColumns));
         i < label_.value_or(rows.width() - 1) + 1; ++i) {
      contents_[i].most_distinct = contents_[i].most_words =
          Profile::kMaxClasses;  // It may be the label.
    }
  }

  void announce(const Places& places, TableRows& rows) const {
    announce_uses(schema_, places, rows);
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (contents_[i].all_text && !is_settled(i))
        rows.use(places[i].value(), TableRows::Use::words);
    }
  }

  /// Whether a column's contents no longer matter.
  bool is_settled(std::size_t i) const {
    const Role role = schema_.columns[i].role;
    return role == Role::ignored || role == Role::id || role == Role::time || role == Role::weight;
  }

  void count_cells(TableRows& rows, const std::string& path, const Places& places, bool divided,
                   std::size_t file) {
    constexpr unsigned kRowBits = 40;
    std::vector<double> kept(places.size());
    std::vector<std::pair<std::size_t, std::size_t>> ids, others;  // Columns, and their places.
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (const std::optional<std::size_t> place = places[i])
        (schema_.columns[i].role == Role::id ? ids : others).emplace_back(i, *place);
    }
    const Holdout holdout = share_.holdout.in_file(path);
    for (std::size_t row = 0; rows.next(); ++row) {
      throw_if_stopped(share_.stop);
      const bool own = rows.belongs_to(share_, row);
      if (divided && !own) continue;
      ++rows_;
      const std::span<const Cell> cells = rows.cells();
      refuse_empty(cells, rows, [](const Cell& cell) { return cell.is == Cell::Is::missing; });
      const Side side = holdout.side_of(row);
      const Contents::Row here{rows, (file << kRowBits) + row, side == Side::train};
      for (const auto& [i, place] : others) {
        kept[i] = contents_[i].add(cells[place], here);
        if (kept[i] == Contents::kUnlisted && contents_[i].texts > 0 && cache_)
          kept[i] = keep_id(cells[place]);
      }
      if (!cache_ || !own) continue;
      for (const auto& [i, place] : ids) kept[i] = keep_id(cells[place]);
      if (cache_) cache_->offer(kept, side);
    }
  }

  /// For the cache, which is given up if the cell is more than one id.
  double keep_id(const Cell& cell) {
    const std::optional<std::uint64_t> key =
        ids::key_of_cell(cell.is == Cell::Is::missing ? "" : cell.text, options_.list_separator);
    if (!key || (cell.text.empty() && cell.is == Cell::Is::number)) cache_.reset();
    return ParseCache::cell_of_key(key.value_or(0));
  }

  void count_numbers(TableRows& rows, const std::string& path, const Places& places, bool divided,
                     bool in_place) {
    if (schema_.keyed) cache_.reset();
    if (!tally_) tally_.emplace(places.size(), possible_labels());
    std::vector<double> moved(places.size());
    const Holdout holdout = share_.holdout.in_file(path);
    for (std::size_t row = 0; rows.next(); ++row) {
      if (divided && !share_.owns(row)) continue;
      ++rows_;
      std::span<const double> numbers = rows.numbers();
      if (!in_place) {
        for (std::size_t i = 0; i < places.size(); ++i) moved[i] = numbers[places[i].value_or(0)];
        numbers = moved;
      }
      refuse_too_large(numbers, rows);
      refuse_empty(numbers, rows, [](double x) { return !std::isfinite(x); });
      tally_->add(numbers, holdout.side_of(row) == Side::train);
      if (cache_ && share_.owns(row)) cache_->offer(numbers, holdout.side_of(row));
    }
  }

  /// It would pass for a point at the mean. Where labels are needed, it is refused for lacking one.
  void refuse_empty(auto cells, const TableRows& rows, auto is_missing) const {
    if (options_.supervised || !std::ranges::all_of(cells, is_missing)) return;
    throw InputError(rows.where(), "every cell of this row is missing; fill it in, or remove it");
  }

  void refuse_too_large(std::span<const double> numbers, const TableRows& rows) const {
    const auto too_large = [](double x) { return std::abs(x) > Contents::kLargest; };
    if (std::ranges::count_if(numbers, too_large) == 0) return;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (!too_large(numbers[i]) || schema_.columns[i].role == Role::ignored) continue;
      throw InputError(rows.where(),
                       fmt::format("{} in {} is too large a number; mend or remove it", numbers[i],
                                   schema_.title_of(i)));
    }
  }

  /// Each with the count of distinct values that matters.
  std::vector<std::pair<std::size_t, std::size_t>> possible_labels() const {
    if (label_) return {{*label_, contents_[*label_].most_distinct}};
    std::vector<std::pair<std::size_t, std::size_t>> found{{0, contents_[0].most_distinct}};
    for (std::size_t i = contents_.size(); --i > 0 && found.size() <= kLastColumns;) {
      if (!is_settled(i)) found.emplace_back(i, contents_[i].most_distinct);
    }
    return found;
  }

  void warn_of_label(std::size_t label) const {
    const std::string title = schema_.title_of(label);
    if (guessed_) {
      share_.warn(
          fmt::format("{} was taken for the label, as {}; if it is not, add --label-column", title,
                      label == 0 ? "the one column that could be classes" : "the last column"));
    }
    const Contents& labels = contents_[label];
    if (goal_ == Goal::automatic && !label_shape_.several() && labels.whole &&
        labels.distinct.size() > kFewValues) {
      share_.warn(fmt::format(
          "the many whole numbers in {} were taken for {}; if they are {}, add --task {}", title,
          schema_.numeric_target ? "amounts" : "classes",
          schema_.numeric_target ? "classes" : "amounts",
          schema_.numeric_target ? "classification" : "regression"));
    }
    for (const std::string& word : labels.words_for_missing.words()) {
      if (labels.texts == 0 || plain_name(word) == "none") continue;
      share_.warn(
          fmt::format("{} in {} was taken for a class; if it marks a row without a label, "
                      "add --skip-unlabelled",
                      quote(word), title));
    }
  }

  std::string_view flags_for_ids() const {
    return options_.supervised ? "--id-columns or --ignore-columns" : "--ignore-columns";
  }

  void warn_of_inputs() const {
    for (std::size_t i = 0; i < contents_.size(); ++i) {
      const Schema::Column& column = schema_.columns[i];
      if (column.role == Role::number && contents_[i].whole && ids::are_suggested_by(column.name)) {
        share_.warn(
            fmt::format("the numbers in {} were taken for amounts; if they are ids, name "
                        "that column in {}",
                        schema_.title_of(i), flags_for_ids()));
      }
      if (!contents_[i].all_text || named_as_text_[i] || is_settled(i)) continue;
      share_.warn(
          fmt::format("{} holds both words and numbers, and all were taken for words; if "
                      "that is right, --text-columns says so",
                      schema_.title_of(i)));
    }
  }

  std::optional<std::size_t> label_by_name() const {
    for (const std::string_view name : {"label", "target", "class"}) {
      const auto found = std::ranges::find_if(schema_.columns, [&](const Schema::Column& column) {
        return column.role != Role::ignored && column.role != Role::weight &&
               plain_name(column.name) == name;
      });
      if (found != schema_.columns.end()) return found - schema_.columns.begin();
    }
    return std::nullopt;
  }

  /// The last, unless there is no header and only the first could be the classes wanted.
  std::size_t label_by_contents(const std::string& path) const {
    std::size_t last = contents_.size();
    while (last > 0 && is_settled(last - 1)) --last;
    if (last-- == 0) throw InputError(path, "every column is empty, ignored or an id");
    const Contents& first = contents_[0];
    const bool varies = first.words.size() + first.distinct.size() > 1;
    const bool wants_classes = goal_ != Goal::regression || options_.reader_version < 2;
    return wants_classes && !schema_.has_header && varies && first.looks_like_classes() &&
                   contents_[last].texts == 0 && !contents_[last].looks_like_classes() &&
                   rows_ > 2 * kFewValues
               ? 0
               : last;
  }

  void refuse_words_for_numbers(std::size_t i) const {
    const Role role = schema_.columns[i].role;
    if (contents_[i].texts == 0 ||
        (role != Role::weight && (role != Role::label || !label_shape_.several())))
      return;
    throw InputError(fmt::format("{} in {} {}", contents_[i].first_text, schema_.title_of(i),
                                 role == Role::weight
                                     ? kIsNoWeight
                                     : "is text, but several labels must all be numbers; write "
                                       "each class as a column of 0 and 1"));
  }

  void refuse_mixture(std::size_t i) const {
    const Contents& contents = contents_[i];
    if (contents.texts == 0 && !contents.first_too_large.empty())
      throw InputError(contents.first_too_large + " is too large a number; mend or remove it");
    if (contents.texts == 0 || contents.numbers == 0) return;
    throw InputError(
        fmt::format("{} in {} is text among numbers; mend it, or name that column in "
                    "--text-columns or --ignore-columns",
                    contents.first_text, schema_.title_of(i)));
  }

  void refuse_respelling(std::size_t i, const std::string& path) const {
    const auto twins =
        named_as_text_[i] ? std::nullopt : find_respelling(contents_[i].sorted_words());
    if (!twins) return;
    throw InputError(path, fmt::format("{} holds both {} and {}, which differ only in {}; spell "
                                       "them alike or, if they do differ, "
                                       "name that column in --text-columns",
                                       schema_.title_of(i), quote(twins->first),
                                       quote(twins->second), twins->difference));
  }

  bool has_unread_dates(std::size_t i) const {
    const std::string& first = contents_[i].words.words().front();
    return !named_as_text_[i] && (is_local_date(first) || parse_time(first));
  }

  std::string describe_unread_dates(std::size_t i) const {
    return fmt::format(
        "{} was read as words, though it begins with {}; to have it read as "
        "times, write every cell as YYYY-MM-DD, perhaps with HH:MM:SS",
        schema_.title_of(i), quote(contents_[i].words.words().front()));
  }

  void settle_input(std::size_t i, const std::string& path) {
    const Contents& contents = contents_[i];
    Schema::Column& column = schema_.columns[i];
    schema_.missing_cells += contents.missing;
    if (contents.trained_numbers.count == 0 && contents.trained_words.empty()) {
      column.role = Role::ignored;  // Only held-out rows fill it.
      return;
    }
    if (contents.texts == 0) return standardise(contents.trained_numbers, column);
    if (contents.times == contents.texts && !named_as_text_[i] && options_.reader_version > 1) {
      column.role = Role::time;
      column.periods = contents.trained_times.periods();
      return standardise(contents.trained_times.moments, column);
    }
    if (has_unread_dates(i)) share_.warn(describe_unread_dates(i));

    const std::size_t words = contents.words.size();
    // If they are numbers in a notation that is not read, the example shows it.
    const std::vector<std::string>& all = contents.words.words();
    const auto odd = std::ranges::find_if(all, [](const auto& word) { return !parse_real(word); });
    const std::string example = quote(odd != all.end() ? *odd : all.front());
    if (words > kMostWords) {
      share_.warn(
          fmt::format("{} holds over {} different texts, such as {}, which were taken for "
                      "ids; name that column in {}",
                      schema_.title_of(i), format_count(kMostWords), example, flags_for_ids()));
      column.role = Role::id;
      schema_.keyed = true;
      return;
    }
    if (words > kFewValues && 2 * words > contents.texts && !named_as_text_[i]) {
      if (has_unread_dates(i)) throw InputError(path, describe_unread_dates(i));
      throw InputError(
          path, fmt::format("{} holds {} different texts, as names would, such as {}; add it to "
                            "--ignore-columns{}",
                            schema_.title_of(i), words, example,
                            options_.supervised ? ", or to --id-columns" : ""));
    }
    column.role = Role::text;
    column.words = contents.sorted_trained_words();
  }

  void settle_label(std::size_t i) {
    Contents& contents = contents_[i];
    Schema::Column& column = schema_.columns[i];
    column.role = Role::label;
    if (label_shape_.several()) {
      schema_.numeric_target = true;  // The Problem decides what they are, and scales them.
    } else if (contents.texts == 0) {
      const std::size_t distinct = contents.distinct.size();
      const bool amounts =
          !contents.whole || (options_.one_output && distinct > 2) ||
          (distinct > kFewValues && (distinct > rows_ / 10 || distinct > contents.most_distinct));
      schema_.numeric_target = goal_ == Goal::regression || (goal_ == Goal::automatic && amounts);
      if (schema_.numeric_target) standardise(contents.trained_numbers, column);
    } else if (goal_ == Goal::regression || contents.words.size() > contents.most_words) {
      throw InputError(fmt::format(
          "{} is the label, in {}, and {}; choose another with --label-column", contents.first_text,
          schema_.title_of(i),
          goal_ == Goal::regression ? "regression needs a number" : "there are too many classes"));
    } else {
      // A class may well be called None.
      for (const std::string& word : contents.words_for_missing.words()) contents.words.add(word);
      column.words = contents.sorted_words();
    }
  }

  const TableOptions& options_;
  Goal goal_;
  const Share& share_;
  Schema schema_;
  std::vector<Contents> contents_;
  std::vector<bool> named_as_text_;
  std::optional<std::size_t> label_;
  bool guessed_ = false;
  std::optional<NumberTally> tally_;
  LabelShape label_shape_;
  std::optional<ParseCache> cache_;
  std::vector<Vocabulary> own_words_;  // As the cache numbers them.
  std::size_t rows_ = 0;
};

}  // namespace

InferredSchema scan_table(const std::vector<std::string>& paths, const RowsOpener& open,
                          const TableOptions& options, Goal goal, const Share& share,
                          std::optional<std::size_t> known_rows) {
  const bool by_files =
      share.peers != nullptr && paths.size() >= std::max<std::size_t>(2, share.count);
  for (Revisions revisions;;) {
    std::unique_ptr<TableRows> first = open(paths.front());
    SchemaInference inference(*first, options, goal, share, revisions, known_rows);
    if (paths.size() > 1) inference.forgo_rows();  // A glob is dealt by other rules.
    for (std::size_t file = 0; file < paths.size(); ++file) {
      if (by_files && !share.owns(file)) continue;
      inference.count(open, file == 0 ? std::exchange(first, nullptr) : open(paths[file]),
                      paths[file], file, by_files);
    }
    if (!inference.revise(paths.front(), revisions))
      return std::move(inference).conclude(paths.front());
  }
}

}  // namespace drover
