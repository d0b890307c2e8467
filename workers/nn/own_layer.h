#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "drover/core/immovable.h"
#include "drover/core/spec.h"

namespace drover {

/// A layer of a user's program. It runs on the host: on a GPU worker, its arrays are copied there
/// and back. A batch is its rows one after another, and an image's channels are its last axis.
class OwnLayer : Immovable {
 public:
  using In = std::span<const float>;
  using Out = std::span<float>;

  struct Sizes {
    std::size_t outputs;  ///< For each row.
    std::size_t weights = 0;
    std::size_t fan_in =
        0;  ///< Weights start with a variance of 1 / fan_in; with 0, they start at 0.
  };

  virtual ~OwnLayer() = default;

  virtual Sizes sizes() const = 0;
  /// The equal PyTorch module, as source for the checkpoint. Its one parameter is `weight`.
  virtual std::string torch() const = 0;

  virtual void forward(In weights, In input, Out output) = 0;
  /// Adds to both gradients, which start at 0.
  virtual void backward(In weights, In input, In output_grad, Out weights_grad, Out input_grad) = 0;
};

/// `spec` has the arguments that follow the name in --model. `inputs` is the size of a row.
using OwnLayerFactory = std::function<std::unique_ptr<OwnLayer>(Spec& spec, std::size_t inputs)>;

/// Makes it one of the layers that --model can list.
void register_layer(const std::string& name, const OwnLayerFactory& make);

template <class Concrete>
void register_layer(const std::string& name) {
  register_layer(name, [](Spec& spec, std::size_t inputs) {
    return std::make_unique<Concrete>(spec, inputs);
  });
}

/// Gives --model a name for a list of layers, such as "dense:64,mine,dropout:0.1".
void register_model(const std::string& name, const std::string& layers);

}  // namespace drover
