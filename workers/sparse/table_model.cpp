#include "drover/workers/sparse/table_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/core/random.h"
#include "drover/core/text.h"
#include "drover/workers/nn/model.h"

namespace drover {
namespace {

constexpr std::size_t kFactorsUnderAnMlp = 16;
/// Each push carries them all.
constexpr std::size_t kMostDenseWeights = std::size_t{1} << 28U;

DenseDesign design_dense(std::string_view model, const Schema& schema, const TableModel& table) {
  const std::size_t fields = schema.fields().size();
  if (!schema.keyed || fields == 0) {
    throw InputError(fmt::format(
        "a table has no hidden layers unless the data has columns of ids or words, so {} cannot be "
        "one; name some with --id-columns, or use --model linear, logistic, softmax or fm:K",
        quote(model)));
  }
  DenseDesign dense{fields, schema.numbers(), model.starts_with("dlrm")};
  const std::size_t inputs = dense.pairs ? table.factors + fields * (fields + 1) / 2
                                         : fields * table.factors + dense.numbers;
  dense.top = assemble(mlp_of(model), {inputs}, table.outputs, table.bias);
  if (dense.pairs && dense.numbers > 0)
    dense.bottom = assemble("mlp:64", {dense.numbers}, table.factors, table.bias);

  std::size_t size = 0;
  const auto add = [&](const char* name, const Model& layers) {
    for (Parameter parameter : layers.parameters()) {
      parameter.name = fmt::format("{}.{}", name, parameter.name);
      parameter.offset += size;
      dense.parameters.push_back(std::move(parameter));
    }
    return size += round_up(layers.size(), Parameter::kAlignment);
  };
  dense.bottom_offset = add("top", Model(dense.top));
  if (dense.bottom) add("bottom", Model(*dense.bottom));
  if (size > kMostDenseWeights) {
    throw InputError(
        fmt::format("the dense layers of {} have over 2^28 weights; narrow them, or "
                    "leave some columns out",
                    quote(model)));
  }
  dense.rows = ceil_div(size, table.factors);
  return dense;
}

}  // namespace

TableModel TableModel::design(std::string_view model, const Problem& problem, bool bias) {
  const LossKind loss = loss_for(model, problem);
  TableModel table{outputs_for(loss, problem),
                   factors_of(model).value_or(is_mlp(model) ? kFactorsUnderAnMlp : 0),
                   loss,
                   bias,
                   !is_mlp(model) && !model.starts_with("dlrm"),
                   problem.schema.numbers()};
  if (table.has_linear_part && table.factors > 0 && table.outputs > 1) {
    throw InputError(fmt::format(
        "a factorization machine has one output, but the data has {}",
        problem.label_shape.several()
            ? problem.label_shape.text() + " in each row; use --model mlp, dlrm or a linear one"
            : fmt::format(
                  "{} classes; use --model softmax, or --task regression if the labels are amounts",
                  table.outputs)));
  }
  if (!mlp_of(model).empty()) table.dense = design_dense(model, problem.schema, table);
  return table;
}

std::string TableModel::describe() const {
  std::vector<std::string> parts;
  if (has_linear_part) parts.push_back(counted(static_cast<std::int64_t>(outputs), "weight"));
  if (factors > 0) parts.push_back(counted(static_cast<std::int64_t>(factors), "factor"));
  const std::string layers =
      !dense ? ""
             : fmt::format(", under {}{}", dense->pairs ? "their dot products and " : "",
                           fmt::join(dense->top.layers, ","));
  return fmt::format("a table with {} for each key{}{}", fmt::join(parts, " and "), layers,
                     bias ? "" : ", and no bias");
}

std::function<void(Key, std::span<float>)> TableModel::initialiser(std::uint64_t seed) const {
  if (factors == 0) return nullptr;
  std::vector<float> flat(dense_rows() * factors);
  if (dense) Model(dense->top).initialise(seed, flat);
  if (dense && dense->bottom)
    Model(*dense->bottom).initialise(mix_bits(seed), std::span(flat).subspan(dense->bottom_offset));

  return [seed, count = factors, rows = dense_rows(), flat = std::move(flat)](
             Key key, std::span<float> row) {
    constexpr double kBound = 0.02;  // Factors that were all 0 would have no gradient.
    if (const Key place = key - DenseDesign::kFirstKey; place < rows) {
      std::copy_n(&flat[place * count], count, row.last(count).begin());
    } else if (key != kBiasIndex) {
      Random random(stream_key(seed, Purpose::weights, 0, key));
      for (float& factor : row.last(count))
        factor = static_cast<float>(random.uniform(-kBound, kBound));
    }
  };
}

}  // namespace drover
