#include "drover/workers/sparse/table_model.h"

#include <fmt/format.h>

#include "drover/core/error.h"
#include "drover/core/random.h"
#include "drover/core/text.h"
#include "drover/workers/nn/architecture.h"

namespace drover {

TableModel TableModel::design(std::string_view model, const Problem& problem, bool bias) {
  const LossKind loss = loss_for(model, problem);
  const TableModel table{loss == LossKind::cross_entropy ? problem.classes.size() : 1,
                         factors_of(model).value_or(0), loss, bias};
  if (table.factors > 0 && table.outputs > 1) {
    throw InputError(fmt::format(
        "a factorization machine has one output, but the data has {} classes; use --model "
        "softmax, or --task regression if the labels are amounts",
        table.outputs));
  }
  return table;
}

std::string TableModel::describe() const {
  return fmt::format(
      "a table with {}{} for each key{}", counted(static_cast<std::int64_t>(outputs), "weight"),
      factors > 0 ? " and " + counted(static_cast<std::int64_t>(factors), "factor") : "",
      bias ? "" : ", and no bias");
}

void TableModel::initialise(std::uint64_t seed, Key key, std::span<float> row) const {
  constexpr double kBound = 0.02;  // Factors that were all 0 would have no gradient.
  if (key == kBiasIndex) return;
  Random random(stream_key(seed, Purpose::weights, 0, key));
  for (float& factor : row.last(factors))
    factor = static_cast<float>(random.uniform(-kBound, kBound));
}

}  // namespace drover
