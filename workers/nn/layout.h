#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "drover/workers/nn/layer.h"

namespace drover {

/// Where one layer's tensors lie in a TensorLayout. Any may be empty.
struct Placing {
  Range weights;
  Range bias;
  Range buffers;

  /// Of its weights and its bias together.
  Range extent() const { return {weights.begin, std::max(weights.end, bias.end)}; }
};

/// The tensors of a model or a block, laid out in two flat vectors.
struct TensorLayout {
  struct Flat {
    std::vector<Parameter> tensors;
    std::size_t size = 0;  ///< It includes some padding.
  };

  Flat parameters;
  Flat buffers;

  /// Appends a layer's tensors, as "NAME.weight" and so on.
  Placing add(std::string_view name, const Layer& layer);
};

}  // namespace drover
