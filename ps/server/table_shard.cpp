#include "drover/ps/server/table_shard.h"

#include <algorithm>
#include <array>
#include <utility>

namespace drover {

TableShard::TableShard(const OptimizerOptions& optimizer, std::size_t width, Initialise initialise,
                       double max_bytes)
    : width_(width),
      row_floats_(row_rules().at(optimizer.name).row_floats(width)),
      initialise_(std::move(initialise)),
      optimizer_(row_rules().at(optimizer.name).make(optimizer, width)),
      table_(row_floats_, max_bytes) {}

void TableShard::read(std::span<const Key> keys, RowTime now, std::span<float> weights,
                      bool as_new) const {
  std::ranges::fill(weights, 0.0F);
  std::array<float*, kBlock> found{};
  for (std::size_t first = 0; first < keys.size(); first += kBlock) {
    const std::span rows = std::span(found).first(std::min(kBlock, keys.size() - first));
    table_.find(keys.subspan(first, rows.size()), rows);
    optimizer_->read(rows, now, &weights[first * width_]);
    for (std::size_t i = first; as_new && initialise_ && i < first + rows.size(); ++i) {
      if (rows[i - first] == nullptr) initialise_(keys[i], weights.subspan(i * width_, width_));
    }
  }
}

template <class Visit>
void TableShard::find_or_add(std::span<const Key> keys, RowTime now, const Visit& visit) {
  const std::function create = [this, &now](Key key, float* row) {
    row[0] = now.clock;
    if (initialise_) initialise_(key, {row + 1, width_});
  };
  std::array<float*, kBlock> found{};
  for (std::size_t first = 0; first < keys.size(); first += kBlock) {
    const std::span rows = std::span(found).first(std::min(kBlock, keys.size() - first));
    table_.find_or_add(keys.subspan(first, rows.size()), rows, create);
    visit(rows, first);
  }
}

void TableShard::update(std::span<const Key> keys, RowTime now, std::span<const float> gradient,
                        float scale) {
  find_or_add(keys, now, [&](std::span<float*> rows, std::size_t first) {
    optimizer_->update(rows, now, &gradient[first * width_], scale);
  });
}

void TableShard::add(std::span<const Key> keys, RowTime now, std::span<const float> values) {
  find_or_add(keys, now, [&](std::span<float*> rows, std::size_t first) {
    const float* value = &values[first * width_];
    for (float* row : rows) {
      for (std::size_t j = 1; j <= width_; ++j) row[j] += *value++;
    }
  });
}

}  // namespace drover
