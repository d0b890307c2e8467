#include "drover/jobs/checkpoint/table_file.h"

#include <algorithm>

#include "drover/core/arithmetic.h"
#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/tensors.h"

namespace drover {

std::size_t TableLayout::chunk_rows() const {
  return ceil_div(std::size_t{1} << 20U, KeyedRows::bytes_for(1, row_floats()));
}

bool TableLayout::is_lazy() const {
  return optimizer.l1 > 0 || optimizer.l2 > 0 || optimizer.l2_of_factors() > 0 || evicts;
}

std::vector<TableLayout::Column> TableLayout::columns() const {
  const std::size_t width = model.width();
  std::vector<Column> all;
  if (is_lazy()) all = {{"table/lazy/stamps", 0, 1}, {"table/lazy/weights", 1, width}};
  for (std::size_t i = 0; i < state_names.size(); ++i)
    all.push_back({"optimizer/" + state_names[i], 1 + (1 + i) * width, width});
  return all;
}

bool has_dense_copy(const TableModel& model, std::size_t features) {
  constexpr std::size_t kMostWeights = 1 << 22;
  return model.factors == 0 && features <= kMostWeights / model.outputs;
}

DenseCopy::DenseCopy(const TableLayout& layout)
    : layout_(layout),
      bias_(layout.model.has_linear_part ? layout.model.outputs : 0),
      layers_(layout.model.dense_rows() * layout.model.factors),
      linear_(has_dense_copy(layout.model, layout.features) ? layout.features * bias_.size() : 0) {}

std::vector<Key> DenseCopy::keys(const TableLayout& layout, std::size_t shard, std::size_t shards) {
  std::vector<Key> held;
  const auto add_from = [&](Key first, std::size_t count) {
    for (Key key = first; key < first + count; ++key) {
      if (shard_of_key(key, shards) == shard) held.push_back(key);
    }
  };
  add_from(kBiasIndex, 1);
  add_from(DenseDesign::kFirstKey, layout.model.dense_rows());
  if (has_dense_copy(layout.model, layout.features)) add_from(0, layout.features);
  return held;
}

void DenseCopy::add(std::span<const Key> keys, std::span<const float> weights) {
  const std::size_t width = layout_.model.width();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] == kBiasIndex) {
      std::copy_n(&weights[i * width], bias_.size(), bias_.begin());
    } else if (const Key row = keys[i] - DenseDesign::kFirstKey; row < layout_.model.dense_rows()) {
      const std::size_t factors = layout_.model.factors;
      std::ranges::copy(weights.first((i + 1) * width).last(factors), &layers_[row * factors]);
    } else if (!linear_.empty() && keys[i] < layout_.features) {
      for (std::size_t j = 0; j < width; ++j)
        linear_[j * layout_.features + keys[i]] = weights[i * width + j];
    }
  }
}

void DenseCopy::write(const hdf5::Object& model) const {
  if (layout_.model.dense) write_tensors(model, layout_.model.dense->parameters, layers_);
  if (layout_.model.bias && !bias_.empty()) model.write<float>("0.bias", bias_);
  if (!linear_.empty()) model.write<float>("0.weight", linear_, {bias_.size(), layout_.features});
}

void create_table_groups(const hdf5::Object& file, const TableLayout& layout, double clock) {
  if (!file.has("optimizer")) file.create_group("optimizer");
  const hdf5::Object table = file.create_group("table");
  table.set("factors", static_cast<std::int64_t>(layout.model.factors));
  table.set("clock", clock);
  if (!layout.is_lazy()) return;
  const hdf5::Object lazy = table.create_group("lazy");
  lazy.set("l1", layout.optimizer.l1);
  lazy.set("l2", layout.optimizer.l2);
  lazy.set("factor_l2", layout.optimizer.l2_of_factors());
}

TableWriter::TableWriter(const hdf5::Object& file, const TableLayout& layout, std::size_t rows,
                         double clock, std::size_t candidates)
    : layout_(layout), file_(file) {
  if (file.has("model")) copy_.emplace(layout);
  create_table_groups(file, layout, clock);
  file.create<Key>("table/keys", {rows});
  file.create<float>("table/weights", {rows, layout.model.width()});
  for (const TableLayout::Column& column : layout.columns())
    file.create<float>(column.path, {rows, column.width});
  if (candidates == 0) return;
  const hdf5::Object group = file.create_group("table/candidates");
  group.create<Key>("keys", {candidates});
  group.create<float>("counts", {candidates});
}

void TableWriter::append(std::span<const Key> keys, std::span<const float> rows,
                         std::span<const float> weights) {
  file_.open("table/keys").write_rows(rows_written_, keys);
  file_.open("table/weights").write_rows(rows_written_, weights);
  const std::size_t floats = layout_.row_floats();
  std::vector<float> values;
  for (const TableLayout::Column& column : layout_.columns()) {
    values.resize(keys.size() * column.width);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      for (std::size_t j = 0; j < column.width; ++j)
        values[i * column.width + j] = rows[i * floats + column.offset + j];
    }
    file_.open(column.path).write_rows<float>(rows_written_, values);
  }
  rows_written_ += keys.size();
  if (copy_) copy_->add(keys, weights);
}

void TableWriter::append_candidates(std::span<const Key> keys, std::span<const float> counts) {
  file_.open("table/candidates/keys").write_rows(candidates_written_, keys);
  file_.open("table/candidates/counts").write_rows(candidates_written_, counts);
  candidates_written_ += keys.size();
}

void TableWriter::append(const wire::Exporting& snapshot, const Export& next, std::int64_t step) {
  const std::size_t most = layout_.chunk_rows();
  for (std::size_t done = 0; done < snapshot.rows; done += most) {
    const Payload payload = next(std::min(most, snapshot.rows - done), false);
    const KeyedRows chunk(payload, layout_.row_floats() + layout_.model.width());
    require_finite(chunk.values, step);
    const std::size_t stored = chunk.keys.size() * layout_.row_floats();
    append(chunk.keys, chunk.values.first(stored), chunk.values.subspan(stored));
  }
  for (std::size_t done = 0; done < snapshot.candidates; done += most) {
    const Payload payload = next(std::min(most, snapshot.candidates - done), true);
    const KeyedRows chunk(payload, 1);
    append_candidates(chunk.keys, chunk.values);
  }
}

void TableWriter::finish() const {
  if (copy_) copy_->write(file_.open("model"));
}

}  // namespace drover
