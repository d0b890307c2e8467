#include "drover/workers/data/tabular/encoding.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/ids.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/spelling.h"
#include "drover/workers/data/tabular/times.h"
#include "drover/workers/data/tabular/vocabulary.h"

namespace drover {
namespace {

std::optional<std::size_t> place_among(const Vocabulary& words, std::string_view text) {
  if (words.size() == 0) return std::nullopt;
  const std::optional<std::size_t> place = words.find(text);
  return place || text.empty() ? place : words.find(as_utf8(text));
}

void warn_of_new_columns(const TableRows& rows, const Schema& schema, const Share& share) {
  constexpr std::size_t kMostListed = 5;
  if (!schema.has_header) return;
  std::set<std::string> known{""};
  for (const Schema::Column& column : schema.columns) known.insert(plain_name(column.name));
  std::vector<std::string> others;
  for (const std::string& name : rows.names()) {
    if (!known.contains(plain_name(name))) others.push_back(quote(name));
  }
  if (others.empty()) return;
  if (others.size() > kMostListed + 1) {
    others[kMostListed] = fmt::format("and {} more", others.size() - kMostListed);
    others.resize(kMostListed + 1);
  }
  share.warn(fmt::format("columns that the model does not take were ignored: {}",
                         fmt::join(others, ", ")));
}

class Encoder {
 public:
  Encoder(TableRows& rows, const std::string& path, const Schema& schema, bool labelled)
      : rows_(rows),
        schema_(schema),
        places_(match_columns(schema, rows, path, labelled)),
        label_columns_(schema.labels()),
        weight_(std::ranges::find(schema.columns, Schema::Role::weight, &Schema::Column::role) -
                schema.columns.begin()),
        labels_(labelled ? label_columns_.size() : 1),
        fields_(schema.fields()),
        numbers_(schema.numbers()),
        new_words_(places_.size()) {
    for (const Schema::Column& column : schema.columns) words_.emplace_back(column.words);
    announce_uses(schema, places_, rows);
  }

  /// They last until the next call.
  std::span<const double> labels(std::span<const Cell> cells) {
    for (std::size_t i = 0; i < std::min(labels_.size(), label_columns_.size()); ++i)
      labels_[i] = label(cells, label_columns_[i]);
    return labels_;
  }

  void add_weight(std::span<const Cell> cells, Dataset& data) const {
    if (weight_ == places_.size() || !places_[weight_]) return;
    const Cell& cell = cells[places_[weight_].value()];
    if (cell.is != Cell::Is::number || !is_weight(cell.number)) refuse(cell, weight_, kIsNoWeight);
    data.set_weight(cell.number);
  }

  /// Writes into zeros.
  void inputs(std::span<const Cell> cells, float* row) {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const std::optional<std::size_t> place = places_[i];
      if (!place || !schema_.columns[i].is_input()) continue;
      const Schema::Column& column = schema_.columns[i];
      const Cell& cell = cells[*place];
      if (column.role != Schema::Role::text) {
        row = write_numbers(cell, i, row);
        continue;
      }
      if (const std::optional<std::size_t> index = place_among(words_[i], cell.text)) {
        row[*index] = 1;
      } else if (cell.is != Cell::Is::missing) {
        ++new_words_[i];
      }
      row += column.words.size();
    }
  }

  /// The ids of a list share a value of 1 between them. A missing cell has the key of "".
  void add_keyed_row(std::span<const Cell> cells, Dataset& data) {
    float* next = numbers_.data();
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (schema_.columns[i].numbers() > 0)
        next = write_numbers(cells[places_[i].value()], i, next);
    }
    for (std::size_t i = 0; i < numbers_.size(); ++i) data.add_entry(i, numbers_[i]);

    for (std::size_t field = 1; const std::size_t i : fields_) {
      const std::string_view text = text_of(cells[places_[i].value()]);
      listed_.assign(1, text);
      if (schema_.columns[i].role == Schema::Role::id)
        ids::split_list(text, schema_.list_separator[0], listed_);
      for (const std::string_view id : listed_)
        data.add_entry(ids::key_of(field, id), 1 / static_cast<float>(listed_.size()));
      ++field;
    }
    data.starts.push_back(data.values.size());
  }

  std::span<const std::int64_t> new_words() const { return new_words_; }

 private:
  double label(std::span<const Cell> cells, std::size_t column) const {
    const std::optional<std::size_t> place = places_[column];
    if (!place) return 0;
    const Cell& cell = cells[*place];
    const Vocabulary& classes = words_[column];
    if (const std::optional<std::size_t> index = place_among(classes, cell.text))
      return static_cast<double>(*index);
    if (cell.is == Cell::Is::missing)
      refuse(cell, column, "is no label; fill it in, or add --skip-unlabelled");
    if (classes.size() > 0) refuse_respelling(cell, column);
    if (classes.size() > 0)
      refuse(cell, column,
             "is not among the training data's labels; give both files the same, or fine-tune with "
             "--new-head");
    return number(cell, column) + 0.0;  // -0 is 0.
  }

  /// Returns where the next column's go.
  float* write_numbers(const Cell& cell, std::size_t i, float* inputs) const {
    const Schema::Column& column = schema_.columns[i];
    if (cell.is == Cell::Is::missing) {
      *inputs = static_cast<float>(column.missing);
      return std::fill_n(inputs + 1, column.numbers() - 1, 0.0F);
    }
    const double x = column.role == Schema::Role::time ? time(cell, i) : number(cell, i);
    const double value = column.standardised(x);
    if (std::abs(value) > kLargestInput)
      refuse(cell, i, "is too far from the training data; mend or remove it");
    *inputs++ = static_cast<float>(value);
    for (const double period : column.periods) {
      const double angle = 2 * std::numbers::pi * x / period;
      *inputs++ = static_cast<float>(std::sin(angle));
      *inputs++ = static_cast<float>(std::cos(angle));
    }
    return inputs;
  }

  /// An array's cells have none of their own.
  std::string_view text_of(const Cell& cell) {
    if (cell.is == Cell::Is::missing) return {};
    return cell.text.empty() ? std::string_view(spelt_ = fmt::format("{}", cell.number))
                             : cell.text;
  }

  double time(const Cell& cell, std::size_t column) const {
    const std::optional<double> seconds = parse_time(cell.text);
    if (!seconds)
      refuse(cell, column, "is not a date, as it is in the training data; write it as YYYY-MM-DD");
    return *seconds;
  }

  double number(const Cell& cell, std::size_t column) const {
    if (cell.is != Cell::Is::number)
      refuse(cell, column, "is not a number, as it is in the training data; mend it");
    return cell.number;
  }

  void refuse_respelling(const Cell& label, std::size_t column) const {
    for (const std::string& word : words_[column].words()) {
      if (const std::optional<Respelling> twins = find_respelling({word, as_utf8(label.text)})) {
        refuse(label, column,
               fmt::format("differs from the training data's label {} only in {}; spell them alike",
                           quote(word), twins->difference));
      }
    }
  }

  [[noreturn]] void refuse(const Cell& cell, std::size_t column, std::string_view problem) const {
    const bool unspelt = cell.text.empty() && cell.is == Cell::Is::number;
    throw InputError(
        rows_.where(),
        fmt::format("{} in {} {}", unspelt ? fmt::format("{}", cell.number) : quote(cell.text),
                    schema_.title_of(column), problem));
  }

  const TableRows& rows_;
  const Schema& schema_;
  Places places_;
  std::vector<std::size_t> label_columns_;
  std::size_t weight_;  // Past the columns, if there is none.
  std::vector<double> labels_;
  std::vector<std::size_t> fields_;
  std::vector<float> numbers_;  // These three are scratch space for a keyed row.
  std::vector<std::string_view> listed_;
  std::string spelt_;
  std::vector<Vocabulary> words_;  // These two are by column.
  std::vector<std::int64_t> new_words_;
};

}  // namespace

void warn_of_new_words(const Schema& schema, std::span<const std::int64_t> counts,
                       const Share& share) {
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    const bool ids = schema.columns[i].role == Schema::Role::id;
    share.warn(fmt::format("{} in {} that training never saw were {}", ids ? "ids" : "words",
                           schema.title_of(i), ids ? "scored as unknown" : "ignored"),
               counts[i]);
  }
}

LabelShape label_shape_of(const TableRows& rows, const Schema& schema) {
  return rows.appended_labels().value_or(LabelShape::list(schema.labels().size()));
}

Dataset no_rows_of(const Schema& schema, const LabelShape& label_shape) {
  if (!schema.keyed) return {Storage::floats, {schema.inputs()}, label_shape};
  return {.storage = Storage::sparse,
          .shape = {ids::first_key_of(schema.fields().size() + 1)},
          .label_shape = label_shape,
          .starts = {0}};
}

Dataset encode_rows(TableRows& rows, const std::string& path, const Schema& schema,
                    const Share& share, bool labelled) {
  Encoder encoder(rows, path, schema, labelled);
  const std::size_t width = schema.inputs();
  Dataset data = no_rows_of(schema, labelled ? label_shape_of(rows, schema) : LabelShape());
  if (share.dealer == nullptr) rows.restrict_to(share);

  Share everything = share;  // For rows that are known to be its own.
  everything.index = 0, everything.count = 1;
  for (std::size_t row = 0; rows.next(); ++row) {
    throw_if_stopped(share.stop);
    if (share.dealer == nullptr && !rows.belongs_to(share, row)) continue;
    const std::span<const Cell> cells = rows.cells();
    const std::span<const double> labels = encoder.labels(cells);
    if (!(share.dealer == nullptr ? everything : share).claims(row, main_label(labels), data))
      continue;
    data.labels.insert(data.labels.end(), labels.begin(), labels.end());
    if (share.weights == nullptr) encoder.add_weight(cells, data);
    if (schema.keyed) {
      encoder.add_keyed_row(cells, data);
    } else {
      data.values.resize(data.values.size() + width);
      encoder.inputs(cells, &data.values[data.values.size() - width]);
    }
    share.relieve(path, data);
  }
  warn_of_new_columns(rows, schema, share);
  warn_of_new_words(schema, encoder.new_words(), share);
  return data;
}

}  // namespace drover
