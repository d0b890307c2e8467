#include "drover/workers/nn/layout.h"

#include <fmt/format.h>

#include <utility>

namespace drover {

Placing TensorLayout::add(std::string_view name, const Layer& layer) {
  const auto append = [&](Parameter tensor, Flat& flat, Range& range) {
    tensor.name = fmt::format("{}.{}", name, tensor.name);
    tensor.offset = round_up(flat.size, Parameter::kAlignment);
    flat.size = tensor.offset + tensor.size();
    range = {range.size() == 0 ? tensor.offset : range.begin, flat.size};
    flat.tensors.push_back(std::move(tensor));
  };
  Placing placing;
  for (const Parameter& tensor : layer.parameters())
    append(tensor, parameters, tensor.name == "bias" ? placing.bias : placing.weights);
  for (const Parameter& tensor : layer.buffers()) append(tensor, buffers, placing.buffers);
  return placing;
}

}  // namespace drover
