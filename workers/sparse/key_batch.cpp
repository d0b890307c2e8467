#include "drover/workers/sparse/key_batch.h"

#include <algorithm>
#include <numeric>

#include "drover/workers/data/ids.h"

namespace drover {

void BatchBounds::include(const Dataset& data, std::size_t count) {
  count = std::min(count, data.rows());
  rows = std::max(rows, count);
  entries = std::max(entries, data.most_entries(count) + count);
}

KeyBatch::KeyBatch(Device& device, const TableModel& model, BatchBounds bounds, std::size_t shards)
    : bias_(model.bias),
      numbers_have_keys_(model.has_linear_part),
      leading_numbers_(model.numbers),
      slots_in_row_(model.dense ? model.dense->fields + 1 : 0),
      numbers_in_row_(model.dense ? model.dense->numbers : 0),
      dense_rows_(model.dense_rows()),
      shards_(shards),
      target_stride_(model.target_stride()),
      all_keys_(dense_rows_),
      rows_(device, bounds.rows * std::max<std::size_t>(1, slots_in_row_)),
      targets_(device, bounds.rows * target_stride_),
      starts_(device, bounds.rows + 1),
      columns_(device, bounds.entries),
      values_(device, bounds.entries),
      squares_(device, model.factors > 0 && model.has_linear_part ? bounds.entries : 0),
      slot_starts_(device, bounds.rows * slots_in_row_ + 1),
      numbers_(device, bounds.rows * numbers_in_row_) {
  std::iota(all_keys_.begin(), all_keys_.end(), DenseDesign::kFirstKey);
  std::iota(rows_.host.begin(), rows_.host.end(), 0);
  rows_.mirror.upload();
}

void KeyBatch::assemble(const SampledRows& sampled) {
  const auto& [data, targets, rows] = sampled;
  std::size_t most = 0;
  for (const std::uint32_t row : rows) __builtin_prefetch(&data.starts[row]);
  for (const std::uint32_t row : rows) most += data.span_of(row).size() + 1;
  keys_.clear(most);
  if (bias_ && !rows.empty()) keys_.add(kBiasIndex);

  std::size_t entries = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + 4 < rows.size()) {
      data.prefetch(rows[i + 4]);
      __builtin_prefetch(&targets[rows[i + 4] * target_stride_]);
    }
    if (bias_) columns_.host[entries] = 0, values_.host[entries++] = 1;
    Range row = data.span_of(rows[i]);
    entries = add_numbers(data, {row.begin, row.begin + leading_numbers_}, entries, i);
    row.begin += leading_numbers_;
    entries = slots_in_row_ == 0 ? add_row(data, row, entries) : add_slots(data, row, entries, i);
    starts_.host[i + 1] = entries;
    std::ranges::copy(sampled.target_at(i, target_stride_), &targets_.host[i * target_stride_]);
  }
  if (dense_rows_ > 0) {
    all_keys_.resize(dense_rows_);
    all_keys_.insert(all_keys_.end(), keys_.keys().begin(), keys_.keys().end());
    slot_starts_.mirror.upload(rows.size() * slots_in_row_ + 1);
    numbers_.mirror.upload(rows.size() * numbers_in_row_);
  }
  routes_.plan(dense_rows_ > 0 ? all_keys_ : keys_.keys(), shards_);

  targets_.mirror.upload(rows.size() * target_stride_);
  starts_.mirror.upload(rows.size() + 1);
  columns_.mirror.upload(entries);
  values_.mirror.upload(entries);
  if (squares_.host.empty()) return;
  std::ranges::transform(std::span(values_.host).first(entries), squares_.host.begin(),
                         [](float x) { return x * x; });
  squares_.mirror.upload(entries);
}

std::size_t KeyBatch::add_row(const Dataset& data, Range row, std::size_t entries) {
  std::ranges::copy(row.of(std::span(data.values)), values_.host.data() + entries);
  const std::uint32_t* lower = data.columns.data() + row.begin;
  std::uint32_t* numbers = columns_.host.data() + entries;
  if (data.upper_columns.empty()) {
    keys_.add(
        row.size(), [=](std::size_t i) { return Key{lower[i]}; }, numbers);
  } else {
    const std::uint32_t* upper = data.upper_columns.data() + row.begin;
    keys_.add(
        row.size(), [=](std::size_t i) { return Key{upper[i]} << 32U | lower[i]; }, numbers);
  }
  return entries + row.size();
}

// Every row has the same ones, so only the first looks up their keys.
std::size_t KeyBatch::add_numbers(const Dataset& data, Range numbers, std::size_t entries,
                                  std::size_t sample) {
  const std::span<const float> values = numbers.of(std::span(data.values));
  std::copy_n(values.begin(), numbers_in_row_, numbers_.host.data() + sample * numbers_in_row_);
  if (!numbers_have_keys_ || values.empty()) return entries;
  if (sample == 0) return add_row(data, numbers, entries);
  std::ranges::copy(values, &values_.host[entries]);
  std::copy_n(&columns_.host[bias_ ? 1 : 0], values.size(), &columns_.host[entries]);
  return entries + values.size();
}

// After its numbers, a keyed row has at least one entry of each field, in order.
std::size_t KeyBatch::add_slots(const Dataset& data, Range row, std::size_t entries,
                                std::size_t sample) {
  std::uint64_t* ends = &slot_starts_.host[sample * slots_in_row_ + 1];
  ends[0] = entries;
  for (std::size_t entry = row.begin; entry < row.end; ++entry)
    ends[ids::field_of(data.column(entry))] = entries + entry - row.begin + 1;
  return add_row(data, row, entries);
}

SparseMatrix KeyBatch::slots(std::size_t rows) const {
  return {slot_starts_.on_device(), columns_.on_device(), values_.on_device(),
          rows_.on_device().first(rows * slots_in_row_)};
}

Batch KeyBatch::first(std::size_t rows) const {
  const DeviceSpan<const std::uint32_t> numbers = rows_.on_device().first(rows);
  return {numbers,
          targets_.on_device(),
          {},
          SparseMatrix{starts_.on_device(), columns_.on_device(), values_.on_device(), numbers}};
}

}  // namespace drover
