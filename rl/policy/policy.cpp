#include "drover/rl/policy/policy.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/rl/envs/stack_kernel.h"
#include "drover/workers/data/gather_kernel.h"

namespace drover::rl {
namespace {

std::string expand(std::string_view model, const Shape& input) {
  if (model == "shallow") {  // On a small frame, a smaller first kernel leaves the rest as it is.
    return fmt::format("conv:16:{},relu,conv:32:4:2,relu,dense:256,relu",
                       std::min(input.height, input.width) >= 64 ? "8:4" : "4:2");
  }
  if (model != "deep") return std::string(model);
  std::string layers;
  for (const int channels : {16, 32, 32}) {
    layers += fmt::format("conv:{}:3:pad=1,maxpool:3:2:1,residual,residual,", channels);
  }
  return layers + "relu,dense:256,relu";
}

/// It offers only what suits the observations.
void check_name(std::string_view model, bool images) {
  const std::string layers = expand(model, {});
  const std::string kind = split(layers, ':').front();
  if (kind != "mlp" && kind != "resnet" && layers != "linear" && !named_models().contains(layers)) {
    std::vector<std::string> usable = layer_types().names();
    std::erase_if(usable, [&](const std::string& name) {
      const bool for_images =
          name == "flatten" || layer_types().at(name).takes == LayerType::Takes::images;
      return name == "dropout" || name == "batchnorm" || name == "basicblock" ||
             (for_images && !images);
    });
    for (const std::string& layer : split(layers, ',')) {
      if (layer_types().contains(split(layer, ':').front())) continue;
      throw InputError(
          fmt::format("unknown {} {}; choose {}mlp:W,W..., linear, or a list of layers ({})",
                      layer == layers ? "model" : "layer", quote(layer),
                      images ? "shallow, deep, " : "", format_list(usable)));
    }
  }
  goal_of(layers);
  if ((named_models().contains(layers) ? named_models().at(layers) : layers).find("dropout") !=
      std::string::npos) {
    throw InputError(
        "dropout would make the learner's policy differ from the actors'; leave it out of --model");
  }
}

}  // namespace

Architecture design_policy(std::string_view model, const Spaces& spaces, bool bias) {
  check_name(model, spaces.frame.is_image);
  if ((model == "shallow" || model == "deep") && !spaces.frame.is_image) {
    throw InputError(
        fmt::format("--model {} needs images, but the environment has {}; use mlp:W,W...", model,
                    spaces.describe()));
  }
  // The heads are never the user's last layer, so a list may end in a dense one of any width.
  const std::string layers = expand(model, spaces.observation());
  const bool ends_dense = split(layers, ',').back().starts_with("dense");
  Architecture policy = assemble(ends_dense ? layers + ",dense" : layers, spaces.observation(),
                                 spaces.outputs(), bias);
  if (!Model(policy).buffers().empty()) {
    throw InputError(
        "batch normalisation would make the learner's policy differ from the actors'; use "
        "layernorm, or residual blocks");
  }
  return policy;
}

void initialise_policy(const Model& model, std::uint64_t seed, std::span<float> flat) {
  constexpr float kPolicyScale = 0.01F;
  model.initialise(seed, flat);
  const std::span<float> heads = model.stages().back().weights.of(flat);
  const std::size_t outputs = model.stages().back().layer->output_shape().size();
  for (std::size_t i = 0; i < heads.size(); ++i)
    heads[i] *= i % outputs == outputs - 1 ? 1 : kPolicyScale;
}

PolicyNetwork::PolicyNetwork(Device& device, const Spaces& spaces, Architecture architecture,
                             std::size_t max_rows)
    : Sequential(device, std::move(architecture), max_rows),
      device_(device),
      spaces_(spaces),
      observations_(device, max_rows * spaces.observation().size()) {}

ConstFloats PolicyNetwork::look(ConstFloats weights, DeviceSpan<const std::byte> frames,
                                DeviceSpan<const std::uint32_t> chosen) {
  const std::size_t rows = chosen.size() / spaces_.stack;
  const std::size_t size = spaces_.frame.size();
  const Floats observations = observations_.span().first(chosen.size() * size);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(frames.address());
  if (spaces_.stack > 1) {
    device_.for_each(rows, size,
                     StackKernel{bytes, chosen.address(), observations.address(), size});
  } else if (spaces_.bytes) {
    device_.for_each(rows, size,
                     GatherKernel<std::uint8_t>{bytes, chosen.address(), observations.address(),
                                                size, 1.0F / 255});
  } else {
    device_.for_each(rows, size,
                     GatherKernel<float>{reinterpret_cast<const float*>(bytes), chosen.address(),
                                         observations.address(), size, 1});
  }
  return forward(weights, {rows, observations});
}

}  // namespace drover::rl
