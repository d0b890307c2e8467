#include "drover/jobs/checkpoint/table_file.h"

#include <algorithm>
#include <cmath>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/jobs/checkpoint/tensors.h"

namespace drover {
namespace {

bool has_same_penalties(const hdf5::Object& lazy, const TableLayout& layout) {
  const auto l2 = lazy.get<double>("l2");
  const double factor_l2 = lazy.has_attribute("factor_l2") ? lazy.get<double>("factor_l2") : l2;
  return lazy.get<double>("l1") == layout.l1 && l2 == layout.l2 && factor_l2 == layout.factor_l2;
}

}  // namespace

bool has_dense_copy(const TableModel& model, std::size_t features) {
  constexpr std::size_t kMostWeights = 1 << 22;
  return model.factors == 0 && features <= kMostWeights / model.outputs;
}

TableWriter::TableWriter(const hdf5::Object& file, const TableLayout& layout, std::size_t rows,
                         double clock)
    : layout_(layout),
      model_(file.open("model")),
      table_(file.create_group("table")),
      keys_(table_.create<Key>("keys", {rows})),
      weights_(table_.create<float>("weights", {rows, layout.model.width()})),
      bias_(layout.model.has_linear_part ? layout.model.outputs : 0),
      layers_(layout.model.dense_rows() * layout.model.factors) {
  const std::size_t width = layout.model.width();
  table_.set("factors", static_cast<std::int64_t>(layout.model.factors));
  table_.set("clock", clock);
  if (has_dense_copy(layout.model, layout.features)) dense_.resize(layout.features * width);

  const hdf5::Object optimizer = file.open("optimizer");
  for (std::size_t i = 0; i < layout.state_names.size(); ++i) {
    parts_.push_back({optimizer.create<float>(layout.state_names[i], {rows, width}),
                      1 + (1 + i) * width, width});
  }
  // So that a resumed run owes the same penalties, to the bit.
  if (layout.l1 > 0 || layout.l2 > 0 || layout.factor_l2 > 0 || layout.evicts) {
    const hdf5::Object lazy = table_.create_group("lazy");
    lazy.set("l1", layout.l1);
    lazy.set("l2", layout.l2);
    lazy.set("factor_l2", layout.factor_l2);
    parts_.push_back({lazy.create<float>("stamps", {rows, 1}), 0, 1});
    parts_.push_back({lazy.create<float>("weights", {rows, width}), 1, width});
  }
}

void TableWriter::append(std::span<const Key> keys, std::span<const float> rows,
                         std::span<const float> weights) {
  keys_.write_rows(written_, keys);
  weights_.write_rows(written_, weights);
  const std::size_t floats = layout_.row_floats();
  std::vector<float> values;
  for (const Part& part : parts_) {
    values.resize(keys.size() * part.width);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      for (std::size_t j = 0; j < part.width; ++j) {
        values[i * part.width + j] = rows[i * floats + part.offset + j];
      }
    }
    part.dataset.write_rows<float>(written_, values);
  }
  written_ += keys.size();

  const std::size_t width = layout_.model.width();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] == kBiasIndex) {
      std::copy_n(&weights[i * width], bias_.size(), bias_.begin());
    } else if (const Key row = keys[i] - DenseDesign::kFirstKey; row < layout_.model.dense_rows()) {
      const std::size_t factors = layout_.model.factors;
      std::ranges::copy(weights.first((i + 1) * width).last(factors), &layers_[row * factors]);
    } else if (!dense_.empty() && keys[i] < layout_.features) {
      for (std::size_t j = 0; j < width; ++j) {
        dense_[j * layout_.features + keys[i]] = weights[i * width + j];
      }
    }
  }
}

void TableWriter::finish() const {
  if (layout_.model.dense) write_tensors(model_, layout_.model.dense->parameters, layers_);
  if (layout_.model.bias && !bias_.empty()) model_.write<float>("0.bias", bias_);
  if (!dense_.empty()) model_.write<float>("0.weight", dense_, {bias_.size(), layout_.features});
}

TableChunk read_table(const hdf5::Object& file, const TableLayout& layout, std::size_t first,
                      std::size_t most) {
  const hdf5::Object table = file.open("table");
  const std::size_t size = table.open("keys").dimensions().at(0);
  const std::size_t count = std::min(most, size - first);
  const std::size_t floats = layout.row_floats();
  TableChunk chunk{table.get<double>("clock"), size, std::vector<Key>(count)};
  chunk.rows.assign(count * floats, static_cast<float>(chunk.clock));
  table.open("keys").read_rows(first, std::span(chunk.keys));

  const auto read_part = [&](const hdf5::Object& dataset, std::size_t offset, std::size_t width) {
    if (dataset.dimensions() != hdf5::Dimensions{size, width})
      throw Error("its table is malformed");
    std::vector<float> values(count * width);
    dataset.read_rows(first, std::span(values));
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t j = 0; j < width; ++j)
        chunk.rows[i * floats + offset + j] = values[i * width + j];
    }
  };
  // Under other penalties, the rows start afresh from their weights as they were saved.
  const bool lazy = table.has("lazy") && has_same_penalties(table.open("lazy"), layout);
  const std::size_t width = layout.model.width();
  if (lazy) read_part(table.open("lazy/stamps"), 0, 1);
  read_part(table.open(lazy ? "lazy/weights" : "weights"), 1, width);
  for (std::size_t i = 0; i < layout.state_names.size(); ++i) {
    read_part(file.open("optimizer").open(layout.state_names[i]), 1 + (1 + i) * width, width);
  }

  bool sound = chunk.clock >= 1 && all_finite(chunk.rows);
  for (std::size_t i = 0; i < count; ++i) sound = sound && std::abs(chunk.rows[i * floats]) >= 1;
  if (!sound) throw Error("its table holds values that are out of range");
  return chunk;
}

CandidateWriter::CandidateWriter(const hdf5::Object& file, std::size_t count)
    : group_(file.open("table").create_group("candidates")),
      keys_(group_.create<Key>("keys", {count})),
      counts_(group_.create<float>("counts", {count})) {}

void CandidateWriter::append(const KeyedRows& some) {
  keys_.write_rows<Key>(written_, some.keys);
  counts_.write_rows<float>(written_, some.values);
  written_ += some.keys.size();
}

TableChunk read_candidates(const hdf5::Object& file, std::size_t first, std::size_t most) {
  const hdf5::Object table = file.open("table");
  TableChunk chunk{table.get<double>("clock")};
  if (!table.has("candidates")) return chunk;
  chunk.rows_in_all = table.open("candidates/keys").dimensions().at(0);
  chunk.keys.resize(std::min(most, chunk.rows_in_all - first));
  chunk.rows.resize(chunk.keys.size());
  table.open("candidates/keys").read_rows(first, std::span(chunk.keys));
  table.open("candidates/counts").read_rows(first, std::span(chunk.rows));
  if (!std::ranges::all_of(chunk.rows, [](float count) { return count >= 1; }))
    throw Error("its counts of keys are out of range");
  return chunk;
}

void copy_weights(const hdf5::Object& from, const hdf5::Object& to, const TableLayout& layout,
                  std::size_t rows_at_once) {
  const TableLayout weights_only{.model = layout.model};
  const std::size_t width = layout.model.width();
  const std::size_t count = from.open("table/keys").dimensions().at(0);
  TableWriter writer(to, layout, count, TableChunk().clock);
  for (std::size_t first = 0; first < count; first += rows_at_once) {
    const TableChunk chunk = read_table(from, weights_only, first, rows_at_once);
    std::vector<float> rows(chunk.keys.size() * layout.row_floats());
    std::vector<float> weights(chunk.keys.size() * width);
    for (std::size_t i = 0; i < chunk.keys.size(); ++i) {
      rows[i * layout.row_floats()] = static_cast<float>(TableChunk().clock);
      std::copy_n(&chunk.rows[i * (1 + width) + 1], width, &rows[i * layout.row_floats() + 1]);
      std::copy_n(&chunk.rows[i * (1 + width) + 1], width, &weights[i * width]);
    }
    writer.append(chunk.keys, rows, weights);
  }
  writer.finish();
}

}  // namespace drover
