#include "drover/workers/data/tabular/schema_inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/ids.h"
#include "drover/workers/data/tabular/column_roles.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/contents.h"
#include "drover/workers/data/tabular/encoding.h"
#include "drover/workers/data/tabular/labelled_rows.h"
#include "drover/workers/data/tabular/parse_cache.h"
#include "drover/workers/data/tabular/spelling.h"

namespace drover {
namespace {

using Role = Schema::Role;

/// So many may be the label, for the very last may be empty.
constexpr std::size_t kLastColumns = 3;

/// What one pass over the rows found out too late, and the next must know from its start.
struct Revisions {
  std::vector<std::size_t> text_columns;
  std::optional<std::size_t> label;
};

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
    settle_columns(schema_,
                   {.columns = std::move(contents_),
                    .named_as_text = std::move(named_as_text_),
                    .rows = rows_,
                    .label = label_,
                    .label_guessed = guessed_,
                    .several_labels = label_shape_.several()},
                   path, options_, goal_, share_);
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
      if (contents_[i].all_text && !is_settled(schema_.columns[i]))
        rows.use(places[i].value(), TableRows::Use::words);
    }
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
      if (!is_settled(schema_.columns[i])) found.emplace_back(i, contents_[i].most_distinct);
    }
    return found;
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
    while (last > 0 && is_settled(schema_.columns[last - 1])) --last;
    if (last-- == 0) throw InputError(path, "every column is empty, ignored or an id");
    const Contents& first = contents_[0];
    const bool varies = first.words.size() + first.distinct.size() > 1;
    const bool wants_classes = goal_ != Goal::regression || options_.reader_version < 2;
    return wants_classes && !schema_.has_header && varies && first.looks_like_classes() &&
                   contents_[last].texts == 0 && !contents_[last].looks_like_classes() &&
                   rows_ > 2 * Contents::kFewValues
               ? 0
               : last;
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
