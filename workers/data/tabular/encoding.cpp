#include "drover/workers/data/tabular/encoding.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/spelling.h"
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
  Encoder(const TableRows& rows, const std::string& path, const Schema& schema, bool labelled)
      : rows_(rows),
        schema_(schema),
        places_(match_columns(schema, rows, path, labelled)),
        label_(&schema.label() - schema.columns.data()),
        new_words_(places_.size()) {
    for (const Schema::Column& column : schema.columns) words_.emplace_back(column.words);
  }

  double label(std::span<const Cell> cells) const {
    const std::optional<std::size_t> place = places_[label_];
    if (!place) return 0;
    const Cell& cell = cells[*place];
    const Vocabulary& classes = words_[label_];
    if (const std::optional<std::size_t> index = place_among(classes, cell.text))
      return static_cast<double>(*index);
    if (cell.is == Cell::Is::missing)
      refuse(cell, label_, "is no label; fill it in, or add --skip-unlabelled");
    if (classes.size() > 0) refuse_respelling(cell);
    if (classes.size() > 0)
      refuse(cell, label_,
             "is not among the training data's labels; give both files the same, or fine-tune with "
             "--new-head");
    return number(cell, label_) + 0.0;  // -0 is 0.
  }

  /// Writes into zeros.
  void inputs(std::span<const Cell> cells, float* row) {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const std::optional<std::size_t> place = places_[i];
      if (!place || i == label_) continue;
      const Schema::Column& column = schema_.columns[i];
      const Cell& cell = cells[*place];
      if (column.role == Schema::Role::text) {
        if (const std::optional<std::size_t> index = place_among(words_[i], cell.text)) {
          row[*index] = 1;
        } else if (cell.is != Cell::Is::missing) {
          ++new_words_[i];
        }
        row += column.words.size();
        continue;
      }
      const double value =
          cell.is == Cell::Is::missing ? column.missing : column.standardised(number(cell, i));
      if (std::abs(value) > kLargestInput)
        refuse(cell, i, "is too far from the training data; mend or remove it");
      *row++ = static_cast<float>(value);
    }
  }

  std::span<const std::int64_t> new_words() const { return new_words_; }

 private:
  double number(const Cell& cell, std::size_t column) const {
    if (cell.is != Cell::Is::number)
      refuse(cell, column, "is not a number, as it is in the training data; mend it");
    return cell.number;
  }

  void refuse_respelling(const Cell& label) const {
    for (const std::string& word : words_[label_].words()) {
      if (const std::optional<Respelling> twins = find_respelling({word, as_utf8(label.text)})) {
        refuse(label, label_,
               fmt::format("differs from the training data's label {} only in {}; spell them alike",
                           quote(word), twins->difference));
      }
    }
  }

  [[noreturn]] void refuse(const Cell& cell, std::size_t column, std::string_view problem) const {
    throw InputError(rows_.where(), fmt::format("{} in {} {}", quote(cell.text),
                                                schema_.title_of(column), problem));
  }

  const TableRows& rows_;
  const Schema& schema_;
  std::vector<std::optional<std::size_t>> places_;
  std::size_t label_;
  std::vector<Vocabulary> words_;  // These two are by column.
  std::vector<std::int64_t> new_words_;
};

}  // namespace

void warn_of_new_words(const Schema& schema, std::span<const std::int64_t> counts,
                       const Share& share) {
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    share.warn(fmt::format("words in {} that training never saw were ignored", schema.title_of(i)),
               counts[i]);
  }
}

Dataset encode_rows(TableRows& rows, const std::string& path, const Schema& schema,
                    const Share& share, bool labelled) {
  Encoder encoder(rows, path, schema, labelled);
  const std::size_t width = schema.inputs();
  Dataset data{Storage::floats, {width}};
  if (share.dealer == nullptr) rows.restrict_to(share);

  for (std::size_t row = 0; rows.next(); ++row) {
    throw_if_stopped(share.stop);
    if (share.dealer == nullptr && !share.owns(row)) continue;
    const std::span<const Cell> cells = rows.cells();
    const double label = encoder.label(cells);
    if (!share.claims(row, label, data)) continue;
    data.labels.push_back(label);
    data.values.resize(data.values.size() + width);
    encoder.inputs(cells, &data.values[data.values.size() - width]);
    share.relieve(path, data);
  }
  warn_of_new_columns(rows, schema, share);
  warn_of_new_words(schema, encoder.new_words(), share);
  return data;
}

}  // namespace drover
