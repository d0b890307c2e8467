#include "drover/workers/sparse/key_batch.h"

#include <algorithm>
#include <numeric>

namespace drover {

void BatchBounds::include(const Dataset& data, std::size_t count) {
  count = std::min(count, data.rows());
  rows = std::max(rows, count);
  entries = std::max(entries, data.most_entries(count) + count);
}

KeyBatch::KeyBatch(Device& device, const TableModel& model, BatchBounds bounds, std::size_t shards)
    : bias_(model.bias),
      shards_(shards),
      rows_(device, bounds.rows),
      targets_(device, bounds.rows),
      starts_(device, bounds.rows + 1),
      columns_(device, bounds.entries),
      values_(device, bounds.entries),
      squares_(device, model.factors > 0 ? bounds.entries : 0) {
  std::iota(rows_.host.begin(), rows_.host.end(), 0);
  rows_.mirror.upload();
}

void KeyBatch::assemble(const SampledRows& sampled) {
  const auto& [data, targets, rows] = sampled;
  std::size_t entries = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    targets_.host[i] = targets[rows[i]];
    starts_.host[i + 1] = entries += data.span_of(rows[i]).size() + (bias_ ? 1 : 0);
  }

  keys_.clear(entries);
  std::uint32_t* column = columns_.host.data();
  float* value = values_.host.data();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + 2 < rows.size()) data.prefetch(rows[i + 2]);
    if (bias_) *column++ = keys_.add(kBiasIndex), *value++ = 1;
    const Range span = data.span_of(rows[i]);
    for (std::size_t entry = span.begin; entry < span.end; ++entry) {
      *column++ = keys_.add(data.column(entry));
      *value++ = data.values[entry];
    }
  }
  routes_.plan(keys_.keys(), shards_);

  targets_.mirror.upload(rows.size());
  starts_.mirror.upload(rows.size() + 1);
  columns_.mirror.upload(entries);
  values_.mirror.upload(entries);
  if (squares_.host.empty()) return;
  std::transform(values_.host.data(), value, squares_.host.begin(), [](float x) { return x * x; });
  squares_.mirror.upload(entries);
}

Batch KeyBatch::first(std::size_t rows) const {
  const DeviceSpan<const std::uint32_t> numbers = rows_.on_device().first(rows);
  return {numbers,
          targets_.on_device(),
          {},
          SparseMatrix{starts_.on_device(), columns_.on_device(), values_.on_device(), numbers}};
}

}  // namespace drover
