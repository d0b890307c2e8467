#include "drover/workers/sparse/table_network.h"

#include "drover/workers/sparse/fm_kernels.h"

namespace drover {
namespace {

SparseMatrix squared(SparseMatrix x, const KeyBatch& batch) {
  x.values = batch.squares();
  return x;
}

}  // namespace

TableNetwork::TableNetwork(Device& device, const TableModel& model, BatchBounds bounds)
    : device_(device),
      model_(model),
      loss_(device, model.loss, bounds.rows),
      outputs_(device, bounds.rows * model.outputs),
      output_grad_(device, bounds.rows * model.outputs),
      sums_(device, model.factors > 0 ? bounds.rows * model.width() : 0),
      per_key_(device, model.factors > 0 ? bounds.entries : 0) {}

ConstFloats TableNetwork::evaluate(ConstFloats weights, const KeyBatch& batch, std::size_t rows) {
  const std::size_t width = model_.width();
  const std::size_t keys = weights.size() / width;
  const Batch samples = batch.first(rows);
  const SparseMatrix x = samples.sparse.value();
  const Floats y = outputs_.span().first(rows * model_.outputs);
  if (model_.factors == 0) {
    device_.multiply(x, {weights, keys, width}, {}, y);
  } else {
    const Floats sums = sums_.span().first(rows * width);
    const Floats squares = per_key_.span().first(keys);
    device_.multiply(x, {weights, keys, width}, {}, sums);
    device_.for_each(keys, fm::SquareFactors{weights.address(), squares.address(), width});
    device_.multiply(squared(x, batch), {squares, keys, 1}, {}, y);
    device_.for_each(rows, fm::Predict{sums.address(), y.address(), width});
  }
  loss_.score(samples, y, output_grad_.span().first(y.size()), rows);
  return y;
}

void TableNetwork::differentiate(ConstFloats weights, const KeyBatch& batch, std::size_t rows,
                                 Floats gradient) {
  const Matrix dy{output_grad_.span().first(evaluate(weights, batch, rows).size()), rows,
                  model_.outputs};
  if (gradient.empty()) return;  // Rows with no features, and no bias.
  const SparseMatrix x = batch.first(rows).sparse.value();
  if (model_.factors == 0) return device_.multiply_transposed(x, dy, gradient);

  const std::size_t width = model_.width();
  const Floats sums = sums_.span().first(rows * width);
  const Floats weighed = per_key_.span().first(weights.size() / width);
  device_.for_each(rows, width, fm::SpreadGradient{dy.values.address(), sums.address(), width});
  device_.multiply_transposed(x, {sums, rows, width}, gradient);
  device_.multiply_transposed(squared(x, batch), dy, weighed);
  device_.for_each(weighed.size(), width,
                   fm::DropSelfTerms{weights.address(), weighed.address(), gradient.address(),
                                     width, model_.bias});
}

}  // namespace drover
