#include "drover/workers/data/tabular/parse_cache.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "drover/core/huge_pages.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/encoding.h"

namespace drover {
namespace {

/// For each word as schema inference numbered it, its place among the schema's, if it has one.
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

/// Turns cached cells into inputs and a label.
class RowEncoder {
 public:
  RowEncoder(const Schema& schema, std::span<const Vocabulary> vocabularies)
      : schema_(schema), numbers_(schema), new_words_(schema.columns.size()) {
    for (const Schema::Column& column : schema.columns)
      places_.push_back(places_of(vocabularies[places_.size()], column.words));
    if (!schema.keyed) return;
    for (const std::size_t column : schema.fields()) {
      const std::size_t number = fields_.size() + 1;
      Field& field =
          fields_.emplace_back(Field{column, ids::first_key_of(number), ids::key_of(number, "")});
      for (const std::string& word : vocabularies[column].words()) {
        field.keys.push_back(ids::key_of(number, word));
        has_lists_ |= schema.columns[column].role == Schema::Role::id &&
                      !ids::key_of_cell(word, schema.list_separator[0]);
      }
    }
  }

  bool has_lists() const { return has_lists_; }

  /// These two return false if a cell needs more than its number.
  bool append(const double* cells, Dataset& data) {
    const std::size_t first = data.values.size();
    if (!schema_.keyed) {
      data.values.resize(first + data.shape.size());
      return encode(cells, &data.values[first], data);
    }
    const std::size_t end = first + numbers_in_row_ + fields_.size();
    data.values.resize(end, 1);
    data.columns.resize(end);
    data.upper_columns.resize(end);
    data.starts.push_back(end);
    std::iota(data.columns.data() + first, data.columns.data() + first + numbers_in_row_, 0);
    for (std::size_t entry = first + numbers_in_row_; const Field& field : fields_) {
      const std::uint64_t key = field.key_of(cells[field.column]);
      data.columns[entry] = static_cast<std::uint32_t>(key);
      data.upper_columns[entry++] = static_cast<std::uint32_t>(key >> 32U);
    }
    return encode(cells, &data.values[first], data);
  }

  /// Leaves out the fields of a keyed row.
  bool encode(const double* cells, float* inputs, Dataset& data) {
    std::optional<double> weight;
    for (std::size_t i = 0; i < places_.size();) {
      if (const std::size_t count = numbers_.run_from(i); count > 0) {
        if (!numbers_.encode(i, &cells[i], inputs)) return false;
        i += count;
        inputs += count;
        continue;
      }
      const Schema::Column& column = schema_.columns[i];
      const double cell = cells[i];
      const bool missing = std::isnan(cell);
      if (schema_.keyed && column.is_field()) {
        ++i;
        continue;
      }
      const std::optional<std::size_t> word = missing || column.words.empty()
                                                  ? std::nullopt
                                                  : places_[i][static_cast<std::size_t>(cell)];
      if (column.role == Schema::Role::text) {
        std::fill_n(inputs, column.words.size(), 0.0F);
        if (word) inputs[*word] = 1;
        new_words_[i] += word || missing ? 0 : 1;
        inputs += column.words.size();
      } else if (column.role == Schema::Role::label) {
        if (missing) return false;
        data.labels.push_back(word ? static_cast<double>(*word) : cell + 0.0);
      } else if (column.role == Schema::Role::weight) {
        weight = cell;
      }
      ++i;
    }
    if (weight && !is_weight(*weight)) return false;
    if (weight) data.set_weight(*weight);
    return true;
  }

  std::span<const std::int64_t> new_words() const { return new_words_; }

 private:
  struct Field {
    std::size_t column;
    std::uint64_t first_key, missing;
    std::vector<std::uint64_t> keys;  // By word.

    std::uint64_t key_of(double cell) const {
      if (cell < 0) return first_key | static_cast<std::int64_t>(-1 - cell);
      return std::isnan(cell) ? missing : keys[static_cast<std::size_t>(cell)];
    }
  };

  const Schema& schema_;
  std::size_t numbers_in_row_ = schema_.numbers();
  std::vector<Field> fields_;
  bool has_lists_ = false;
  NumberEncoder numbers_;
  std::vector<Places> places_;
  std::vector<std::int64_t> new_words_;
};

}  // namespace

ParseCache::ParseCache(const Share& share, std::size_t width, std::optional<std::size_t> all_rows)
    : share_(share), width_(width), narrow_(all_rows.has_value()) {
  const std::size_t rows = share.rows_of(all_rows.value_or(0));
  given_up_ = !fits(rows, sizeof(float));
  if (!given_up_) reserve_huge(floats_, rows * width);
}

void ParseCache::offer(std::span<const double> cells, Side side) {
  if (given_up_) return;
  ++rows_;
  if (share_.holdout.by_place()) sides_.push_back(side);
  if (narrow_ && keep_as_floats(cells)) return;
  given_up_ = !fits(rows_, sizeof(double));
  if (given_up_) {
    floats_ = std::vector<float>();
    return chunks_.clear();
  }
  widen();
  keep_as_doubles(cells);
}

bool ParseCache::keep_as_floats(std::span<const double> cells) {
  const std::size_t filled = floats_.size();
  floats_.insert(floats_.end(), cells.begin(), cells.end());
  const float* kept = &floats_[filled];
  std::size_t rounded = 0;
  for (std::size_t i = 0; i < width_; ++i) rounded += std::abs(kept[i] - cells[i]) > 0 ? 1 : 0;
  if (rounded > 0) floats_.resize(filled);
  return rounded == 0;
}

void ParseCache::keep_as_doubles(std::span<const double> cells) {
  constexpr std::size_t kSmallestChunk = 1 << 17, kLargestChunk = 1 << 22;
  if (chunks_.empty() || chunks_.back().size() + width_ > chunks_.back().capacity()) {
    const std::size_t count = std::clamp(rows_ * width_ / 2, kSmallestChunk, kLargestChunk);
    reserve_huge(chunks_.emplace_back(), count + width_);
  }
  chunks_.back().insert(chunks_.back().end(), cells.begin(), cells.end());
}

void ParseCache::widen() {
  if (!std::exchange(narrow_, false)) return;
  chunks_.emplace_back(floats_.begin(), floats_.end());
  floats_ = std::vector<float>();
}

std::optional<Dataset> ParseCache::encode(const Schema& schema, const LabelShape& label_shape,
                                          std::span<const Vocabulary> vocabularies) && {
  const std::size_t inputs =
      schema.keyed ? schema.numbers() + schema.fields().size() : schema.inputs();
  const std::size_t bytes =
      Dataset::kBytesPerRow * label_shape.size() + inputs * sizeof(float) * (schema.keyed ? 3 : 1);
  const bool has_times =
      std::ranges::count(schema.columns, Schema::Role::time, &Schema::Column::role) > 0;
  if (given_up_ || has_times || (narrow_ && (inputs > width_ || schema.keyed)) ||
      static_cast<double>(rows_ * bytes) > room())
    return std::nullopt;
  RowEncoder encoder(schema, vocabularies);
  if (encoder.has_lists()) return std::nullopt;
  Dataset data = no_rows_of(schema, label_shape);
  data.sides = std::move(sides_);
  data.labels.reserve(rows_ * label_shape.size());

  data.values = std::move(floats_);
  std::vector<double> cells(width_);
  for (std::size_t row = 0; narrow_ && row < rows_; ++row) {
    std::copy_n(&data.values[row * width_], width_, cells.begin());
    if (!encoder.encode(cells.data(), &data.values[row * inputs], data)) return std::nullopt;
  }
  data.values.resize(data.rows() * inputs);
  if (8 * inputs < 7 * width_) data.values.shrink_to_fit();

  reserve_huge(data.values, rows_ * inputs);
  reserve_huge(data.columns, schema.keyed ? rows_ * inputs : 0);
  reserve_huge(data.upper_columns, schema.keyed ? rows_ * inputs : 0);
  for (; !chunks_.empty(); chunks_.pop_front()) {
    for (std::size_t first = 0; first < chunks_.front().size(); first += width_) {
      if (!encoder.append(&chunks_.front()[first], data)) return std::nullopt;
    }
  }
  warn_of_new_words(schema, encoder.new_words(), share_);
  return data;
}

}  // namespace drover
