#include "drover/workers/sparse/table_network.h"

#include "drover/optim/local_step.h"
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
      per_key_(device, model.factors > 0 ? bounds.entries : 0),
      second_gradient_(device,
                       model.dense && model.has_linear_part ? bounds.entries * model.width() : 0) {
  if (model.dense) dense_.emplace(device, model, bounds.rows);
}

ConstFloats TableNetwork::evaluate(ConstFloats weights, const KeyBatch& batch, std::size_t rows) {
  const std::size_t flat = model_.dense_rows() * model_.width();
  const ConstFloats table = weights.subspan(flat, weights.size() - flat);
  const Floats y = outputs_.span().first(rows * model_.outputs);
  if (model_.has_linear_part) forward_linear(table, batch, rows, y);
  if (dense_) {
    const ConstFloats deep = dense_->forward(weights.first(flat), table, batch, rows);
    device_.for_each(
        1, y.size(),
        embedding::CopyColumns{deep.address(), 0, y.address(), 0, model_.has_linear_part});
  }
  loss_.score(batch.first(rows), y, output_grad_.span().first(y.size()), rows);
  return y;
}

void TableNetwork::differentiate(ConstFloats weights, const KeyBatch& batch, std::size_t rows,
                                 Floats gradient) {
  const Matrix dy{output_grad_.span().first(evaluate(weights, batch, rows).size()), rows,
                  model_.outputs};
  if (gradient.empty()) return;  // Rows with no features, and no bias.
  const std::size_t flat = model_.dense_rows() * model_.width();
  const Floats table_grad = gradient.subspan(flat, gradient.size() - flat);
  if (model_.has_linear_part)
    backward_linear(weights.subspan(flat, table_grad.size()), batch, dy, table_grad);
  if (!dense_) return;
  if (!model_.has_linear_part) return dense_->backward(batch, dy, gradient.first(flat), table_grad);
  const Floats second = second_gradient_.span().first(table_grad.size());
  dense_->backward(batch, dy, gradient.first(flat), second);
  device_.for_each(second.size(), AddKernel{table_grad.address(), second.address(), 1});
}

void TableNetwork::forward_linear(ConstFloats table, const KeyBatch& batch, std::size_t rows,
                                  Floats y) {
  const std::size_t width = model_.width();
  const std::size_t keys = table.size() / width;
  const SparseMatrix x = batch.first(rows).sparse.value();
  if (model_.factors == 0) return device_.multiply(x, {table, keys, width}, {}, y);

  const Floats sums = sums_.span().first(rows * width);
  const Floats squares = per_key_.span().first(keys);
  device_.multiply(x, {table, keys, width}, {}, sums);
  device_.for_each(keys, fm::SquareFactors{table.address(), squares.address(), width});
  device_.multiply(squared(x, batch), {squares, keys, 1}, {}, y);
  device_.for_each(rows, fm::Predict{sums.address(), y.address(), width});
}

void TableNetwork::backward_linear(ConstFloats table, const KeyBatch& batch, const Matrix& dy,
                                   Floats gradient) {
  const std::size_t rows = dy.rows;
  const SparseMatrix x = batch.first(rows).sparse.value();
  if (model_.factors == 0) return device_.multiply_transposed(x, dy, gradient);

  const std::size_t width = model_.width();
  const Floats sums = sums_.span().first(rows * width);
  const Floats weighed = per_key_.span().first(table.size() / width);
  device_.for_each(rows, width, fm::SpreadGradient{dy.values.address(), sums.address(), width});
  device_.multiply_transposed(x, {sums, rows, width}, gradient);
  device_.multiply_transposed(squared(x, batch), dy, weighed);
  device_.for_each(weighed.size(), width,
                   fm::DropSelfTerms{table.address(), weighed.address(), gradient.address(), width,
                                     model_.bias});
}

}  // namespace drover
