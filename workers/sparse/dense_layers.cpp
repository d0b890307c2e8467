#include "drover/workers/sparse/dense_layers.h"

namespace drover {

using embedding::CopyColumns;

DenseLayers::DenseLayers(Device& device, const TableModel& model, std::size_t max_rows)
    : device_(device),
      design_(model.dense.value()),
      layout_{design_.fields + 1, model.width(), model.factors, design_.top.input.size()},
      top_(device, design_.top, max_rows, true),
      flat_(device, design_.rows * layout_.factors),
      flat_grad_(device, flat_.span().size()),
      pooled_(device, max_rows * layout_.slots * layout_.width),
      pooled_grad_(device, pooled_.span().size()),
      inputs_(device, max_rows * layout_.inputs) {
  device.zero(flat_grad_.span());  // No layer writes its padding.
  if (design_.bottom) bottom_.emplace(device, *design_.bottom, max_rows);
}

ConstFloats DenseLayers::forward(ConstFloats own, ConstFloats table, const KeyBatch& batch,
                                 std::size_t rows) {
  const auto [slots, width, factors, inputs] = layout_;
  const Floats pooled = pooled_.span().first(rows * slots * width);
  const Floats x = inputs_.span().first(rows * inputs);
  const ConstFloats numbers = batch.numbers(rows);
  const Floats flat = flat_.span();
  device_.for_each(design_.rows, factors,
                   CopyColumns{own.address() + width - factors, width, flat.address(), factors});
  device_.multiply(batch.slots(rows), {table, table.size() / width, width}, {}, pooled);
  if (bottom_) {
    const ConstFloats embedded = bottom_->forward(
        flat.subspan(design_.bottom_offset, bottom_->model().size()), {rows, numbers});
    device_.for_each(rows, width,
                     CopyColumns{embedded.address(), width, pooled.address(), slots * width, true});
  }
  if (design_.pairs) {
    device_.for_each(rows, width,
                     CopyColumns{pooled.address(), slots * width, x.address(), inputs});
    device_.for_each(rows * slots, slots,
                     embedding::DotPairs{layout_, pooled.address(), x.address()});
  } else {
    device_.for_each(rows * design_.fields, factors,
                     embedding::Concatenate{layout_, pooled.address(), x.address()});
    device_.for_each(rows, design_.numbers,
                     CopyColumns{numbers.address(), design_.numbers,
                                 x.address() + design_.fields * factors, inputs});
  }
  return top_.forward(flat.first(top_.model().size()), {rows, x});
}

void DenseLayers::backward(const KeyBatch& batch, const Matrix& output_grad, Floats own_grad,
                           Floats table_grad) {
  const std::size_t rows = output_grad.rows;
  const std::size_t slots = layout_.slots;
  const std::size_t width = layout_.width;
  const std::size_t factors = layout_.factors;
  const Floats flat_grad = flat_grad_.span();
  const Floats pooled_grad = pooled_grad_.span().first(rows * slots * width);
  device_.for_each(1, output_grad.values.size(),
                   CopyColumns{output_grad.values.address(), 0, top_.output_grad().address(), 0});
  top_.backward(flat_grad.first(top_.model().size()));
  const float* dx = top_.input_grad().address();
  if (design_.pairs) {
    device_.for_each(
        rows * slots, width,
        embedding::DotPairsBackward{layout_, pooled_.span().address(), dx, pooled_grad.address()});
  } else {
    device_.for_each(rows * slots, width,
                     embedding::ConcatenateBackward{layout_, dx, pooled_grad.address()});
  }
  if (bottom_) {
    device_.for_each(
        rows, width,
        CopyColumns{pooled_grad.address(), slots * width, bottom_->output_grad().address(), width});
    bottom_->backward(flat_grad.subspan(design_.bottom_offset, bottom_->model().size()));
  }
  if (width > factors) device_.zero(own_grad);
  device_.for_each(
      design_.rows, factors,
      CopyColumns{flat_grad.address(), factors, own_grad.address() + width - factors, width});
  device_.multiply_transposed(batch.slots(rows), {pooled_grad, rows * slots, width}, table_grad);
}

}  // namespace drover
