#include "drover/workers/data/tabular/draft.h"

#include <cmath>

namespace drover {
namespace {

/// For each word as the census numbered it, its place among the schema's.
std::vector<std::size_t> places_of(const Vocabulary& seen, const std::vector<std::string>& sorted) {
  std::vector<std::size_t> places;
  for (const std::string& word : seen.words())
    places.push_back(std::ranges::lower_bound(sorted, word) - sorted.begin());
  return places;
}

}  // namespace

void Draft::offer(std::size_t row, std::span<const double> cells) {
  constexpr std::size_t kChunk = 1 << 17;
  if (given_up_ || !share_.owns(row)) return;
  given_up_ = static_cast<double>(++rows_ * cells.size_bytes()) > room();
  if (given_up_) return chunks_.clear();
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
  std::vector<std::vector<std::size_t>> places;
  for (const Schema::Column& column : schema.columns)
    places.push_back(places_of(vocabularies[places.size()], column.words));

  Dataset data{Storage::floats, {width}};
  data.values.reserve(rows_ * width);
  for (; !chunks_.empty(); chunks_.pop_front()) {
    const std::vector<double>& cells = chunks_.front();
    const std::size_t filled = data.values.size();
    data.values.resize(filled + cells.size() / places.size() * width);
    float* next = &data.values[filled];
    for (auto cell = cells.begin(); cell != cells.end();) {
      for (std::size_t i = 0; i < places.size(); ++i, ++cell) {
        const Schema::Column& column = schema.columns[i];
        const bool missing = std::isnan(*cell);
        const auto place = [&] { return places[i][static_cast<std::size_t>(*cell)]; };
        if (column.role == Schema::Role::number) {
          *next++ = missing ? 0 : static_cast<float>(column.standardised(*cell));
        } else if (column.role == Schema::Role::text) {
          if (!missing) next[place()] = 1;
          next += column.words.size();
        } else if (column.role == Schema::Role::label) {
          if (missing) return std::nullopt;
          data.labels.push_back(column.words.empty() ? *cell + 0.0 : static_cast<double>(place()));
        }
      }
    }
  }
  return data;
}

}  // namespace drover
