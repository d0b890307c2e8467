#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layers/activation.h"
#include "drover/workers/nn/layers/average_pool.h"
#include "drover/workers/nn/layers/basic_block.h"
#include "drover/workers/nn/layers/batch_norm.h"
#include "drover/workers/nn/layers/conv.h"
#include "drover/workers/nn/layers/dense.h"
#include "drover/workers/nn/layers/dropout.h"
#include "drover/workers/nn/layers/flatten.h"
#include "drover/workers/nn/layers/layer_norm.h"
#include "drover/workers/nn/layers/lstm.h"
#include "drover/workers/nn/layers/max_pool.h"
#include "drover/workers/nn/layers/pad.h"
#include "drover/workers/nn/layers/residual.h"

namespace drover {
namespace {

template <class Concrete>
LayerType type_of() {
  return {Concrete::kTakes, [](Spec& spec, const LayerInput& input) -> std::unique_ptr<Layer> {
            return std::make_unique<Concrete>(spec, input);
          }};
}

}  // namespace

Registry<LayerType>& layer_types() {
  static Registry<LayerType> registry("layer", {
                                                   {"dense", type_of<layers::Dense>()},
                                                   {"conv", type_of<layers::Conv>()},
                                                   {"maxpool", type_of<layers::MaxPool>()},
                                                   {"avgpool", type_of<layers::AveragePool>()},
                                                   {"globalpool", type_of<layers::GlobalPool>()},
                                                   {"pad", type_of<layers::Pad>()},
                                                   {"residual", type_of<layers::Residual>()},
                                                   {"basicblock", type_of<layers::BasicBlock>()},
                                                   {"batchnorm", type_of<layers::BatchNorm>()},
                                                   {"layernorm", type_of<layers::LayerNorm>()},
                                                   {"relu", type_of<layers::Relu>()},
                                                   {"tanh", type_of<layers::Tanh>()},
                                                   {"sigmoid", type_of<layers::Sigmoid>()},
                                                   {"silu", type_of<layers::Silu>()},
                                                   {"gelu", type_of<layers::Gelu>()},
                                                   {"lstm", type_of<layers::Lstm>()},
                                                   {"dropout", type_of<layers::Dropout>()},
                                                   {"flatten", type_of<layers::Flatten>()},
                                               });
  return registry;
}

}  // namespace drover
