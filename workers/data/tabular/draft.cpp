#include "drover/workers/data/tabular/draft.h"

#include <cmath>

#include "drover/workers/data/tabular/encoding.h"

namespace drover {
namespace {

using Places = std::vector<std::optional<std::size_t>>;

/// For each word as the census numbered it, its place among the schema's, if it has one.
Places places_of(const Vocabulary& seen, const std::vector<std::string>& words) {
  const Vocabulary known(words);
  Places places;
  for (const std::string& word : seen.words()) places.push_back(known.find(word));
  return places;
}

/// Standardises adjacent columns of numbers together, which vectorises.
class NumberEncoder {
 public:
  explicit NumberEncoder(const Schema& schema) : runs_(schema.columns.size() + 1) {
    for (const Schema::Column& column : schema.columns) {
      means_.push_back(column.mean);
      scales_.push_back(column.scale);
      fills_.push_back(column.missing);
    }
    for (std::size_t i = schema.columns.size(); i-- > 0;)
      runs_[i] = schema.columns[i].role == Schema::Role::number ? runs_[i + 1] + 1 : 0;
  }

  /// How many columns of numbers start at this one.
  std::size_t run_from(std::size_t column) const { return runs_[column]; }

  /// Returns false if one is too large an input.
  bool encode(std::size_t first, const double* cells, float* inputs) const {
    const std::size_t count = runs_[first];
    std::size_t too_large = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const double fill = fills_[first + i];
      const double z = Scaling{means_[first + i], scales_[first + i]}.standardised(cells[i]);
      too_large += std::abs(z) > kLargestInput ? 1 : 0;
      inputs[i] = static_cast<float>(std::isnan(z) ? fill : z);
    }
    return too_large == 0;
  }

 private:
  std::vector<double> means_, scales_, fills_;
  std::vector<std::size_t> runs_;
};

}  // namespace

void Draft::offer(std::size_t row, std::span<const double> cells, const Holdout& holdout) {
  constexpr std::size_t kChunk = 1 << 17;
  if (given_up_ || !share_.owns(row)) return;
  given_up_ = static_cast<double>(++rows_ * cells.size_bytes()) > room();
  if (given_up_) return chunks_.clear();
  if (share_.holdout.by_place()) sides_.push_back(holdout.side_of(row));
  if (chunks_.empty() || chunks_.back().size() >= kChunk)
    chunks_.emplace_back().reserve(kChunk + cells.size());
  chunks_.back().insert(chunks_.back().end(), cells.begin(), cells.end());
}

std::optional<Dataset> Draft::encode(const Schema& schema,
                                     std::span<const Vocabulary> vocabularies) && {
  const std::size_t width = schema.inputs();
  if (given_up_ ||
      static_cast<double>(rows_ * (width * sizeof(float) + Dataset::kBytesPerRow)) > room())
    return std::nullopt;
  std::vector<Places> places;
  for (const Schema::Column& column : schema.columns)
    places.push_back(places_of(vocabularies[places.size()], column.words));

  Dataset data{Storage::floats, {width}};
  data.sides = std::move(sides_);
  std::vector<std::int64_t> new_words(places.size());
  const NumberEncoder numbers(schema);
  data.values.reserve(rows_ * width);
  data.labels.reserve(rows_);
  for (; !chunks_.empty(); chunks_.pop_front()) {
    const std::vector<double>& cells = chunks_.front();
    const std::size_t filled = data.values.size();
    data.values.resize(filled + cells.size() / places.size() * width);
    float* next = &data.values[filled];
    for (std::size_t row = 0; row < cells.size(); row += places.size()) {
      for (std::size_t i = 0; i < places.size();) {
        if (const std::size_t count = numbers.run_from(i); count > 0) {
          if (!numbers.encode(i, &cells[row + i], next)) return std::nullopt;
          i += count;
          next += count;
          continue;
        }
        const Schema::Column& column = schema.columns[i];
        const double cell = cells[row + i];
        const bool missing = std::isnan(cell);
        const std::optional<std::size_t> word = missing || column.words.empty()
                                                    ? std::nullopt
                                                    : places[i][static_cast<std::size_t>(cell)];
        if (column.role == Schema::Role::text) {
          if (word) next[*word] = 1;
          new_words[i] += word || missing ? 0 : 1;
          next += column.words.size();
        } else if (column.role == Schema::Role::label) {
          if (missing) return std::nullopt;
          data.labels.push_back(word ? static_cast<double>(*word) : cell + 0.0);
        }
        ++i;
      }
    }
  }
  warn_of_new_words(schema, new_words, share_);
  return data;
}

}  // namespace drover
