#include "drover/workers/nn/own_layer.h"

#include <algorithm>
#include <set>
#include <vector>

#include "drover/core/on_host.h"
#include "drover/workers/nn/architecture.h"
#include "drover/workers/nn/layer.h"

namespace drover {
namespace {

class Hosted final : public Layer {
 public:
  /// One that keeps a row's size keeps its shape, so that it can stand between convolutions.
  Hosted(std::unique_ptr<OwnLayer> own, const Shape& input)
      : Layer(own->sizes().outputs == input.size() ? input : Shape{own->sizes().outputs}),
        own_(std::move(own)) {}

  std::vector<Parameter> parameters() const override {
    const OwnLayer::Sizes sizes = own_->sizes();
    if (sizes.weights == 0) return {};
    return {{"weight", {sizes.weights}, {{sizes.weights, 1}}, sizes.fan_in}};
  }

  std::string torch() const override { return own_->torch(); }

  void forward(const Pass& pass) override {
    OnHost output(pass.device, pass.output);
    own_->forward(OnHost(pass.device, pass.weights).span(), OnHost(pass.device, pass.input).span(),
                  output.span());
    output.commit();
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    Device& device = pass.device;
    OnHost weights_grad(device, grad.weights);
    OnHost input_grad(device, grad.input);
    if (grad.input.empty()) unwanted_.resize(pass.input.size());
    const std::span<float> dx = grad.input.empty() ? unwanted_ : input_grad.span();
    std::ranges::fill(weights_grad.span(), 0);
    std::ranges::fill(dx, 0);
    own_->backward(OnHost(device, pass.weights).span(), OnHost(device, pass.input).span(),
                   OnHost(device, grad.output).span(), weights_grad.span(), dx);
    weights_grad.commit();
    input_grad.commit();
  }

 private:
  std::unique_ptr<OwnLayer> own_;
  std::vector<float> unwanted_;  // The gradient of a first layer's input.
};

/// A program may take the name of any other built-in layer, which it could not have foreseen.
void claim_name(const std::string& name) {
  static std::set<std::string> taken{
      "auto",     "cnn",     "conv", "deep", "dense", "dropout",  "flatten", "fm",      "linear",
      "logistic", "maxpool", "mlp",  "pad",  "relu",  "residual", "shallow", "softmax", "tanh"};
  if (name.empty() || name.find_first_of(",: ") != std::string::npos ||
      !taken.insert(name).second) {
    throw Error(fmt::format("{} cannot name a layer or a model: it must be new, and one word",
                            quote(name)));
  }
}

}  // namespace

void register_layer(const std::string& name, const OwnLayerFactory& make) {
  claim_name(name);
  layer_types().remove(name);
  layer_types().add(name, {LayerType::Takes::anything, [make](Spec& spec, const LayerInput& input) {
                             std::unique_ptr<OwnLayer> own = make(spec, input.shape.size());
                             if (own->sizes().outputs == 0) spec.refuse("it has no outputs");
                             return std::make_unique<Hosted>(std::move(own), input.shape);
                           }});
}

void register_model(const std::string& name, const std::string& layers) {
  for (const std::string& layer : split(layers, ',')) layer_types().at(split(layer, ':').front());
  claim_name(name);
  named_models().add(name, layers);
}

}  // namespace drover
