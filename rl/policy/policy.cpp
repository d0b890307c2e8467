#include "drover/rl/policy/policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "drover/core/random.h"
#include "drover/rl/policy/policy_layers.h"

namespace drover::rl {
namespace {

constexpr float kPolicyGain = 0.01F;

std::string expand_name(const std::string& name, const Shape& input) {
  if (name == "shallow") {  // On a small frame, a smaller first kernel leaves the rest as it is.
    return fmt::format("conv:16:{},relu,conv:32:4:2,relu,dense:256,relu",
                       std::min(input.height, input.width) >= 64 ? "8:4" : "4:2");
  }
  if (name == "board" && !named_models().contains(name) && !layer_types().contains(name))
    return "conv:16:3:pad=1,relu,conv:32:3:pad=1,relu,dense:128,relu";
  if (name != "deep") return name;
  std::string layers;
  for (const int channels : {16, 32, 32}) {
    layers += fmt::format("conv:{}:3:pad=1,maxpool:3:2:1,residual,residual,", channels);
  }
  return layers + "relu,dense:256,relu";
}

/// Layers may follow the name, as in shallow,lstm:256.
std::string expand(std::string_view model, const Shape& input) {
  const std::string name = split(model, ',').front();
  return expand_name(name, input).append(model.substr(name.size()));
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
                      images ? "shallow, deep, board, " : "", format_list(usable)));
    }
  }
  goal_of(layers);
  if ((named_models().contains(layers) ? named_models().at(layers) : layers).find("dropout") !=
      std::string::npos) {
    throw InputError(
        "dropout would make the learner's policy differ from the actors'; leave it out of --model");
  }
}

/// The user's layers, and then a dense one for all the outputs.
Architecture plain_policy(const PolicyOptions& options, const Spaces& spaces) {
  check_name(options.model, spaces.frame.is_image);
  const std::string layers = expand(options.model, spaces.observation());
  if (layers != options.model && !spaces.frame.is_image) {
    throw InputError(
        fmt::format("--model {} needs images, but the environment has {}; use mlp:W,W...",
                    options.model, spaces.describe()));
  }

  // The heads are never the user's last layer, so a list may end in a dense one of any width.
  const bool ends_dense = split(layers, ',').back().starts_with("dense");
  Architecture policy = assemble(ends_dense ? layers + ",dense" : layers, spaces.observation(),
                                 spaces.outputs(), options.bias);
  if (!Model(policy).buffers().empty()) {
    throw InputError(
        "batch normalisation would make the learner's policy differ from the actors'; use "
        "layernorm, or residual blocks");
  }
  return policy;
}

/// Appends all but the last of those. Numbers that come with an image join it where it is
/// flattened.
void add_body(Architecture& net, const Architecture& plain, std::size_t extra) {
  auto next = plain.layers.begin();
  if (extra > 0 && plain.input.is_image) {
    next = std::ranges::find(plain.layers, "flatten");
    add_branches(
        net, {{{.input = plain.input, .layers = {plain.layers.begin(), next}, .bias = net.bias}},
              {{.input = {extra}, .layers = {"dense:64", "tanh"}, .bias = net.bias},
               plain.input.size()}});
    ++next;
  }
  net.layers.insert(net.layers.end(), next, plain.layers.end() - 1);
}

/// A matrix whose rows, or else whose columns, are orthogonal and of length `gain` (Saxe et al.,
/// 2014). They are random vectors, after modified Gram-Schmidt.
std::vector<float> orthogonal(std::size_t rows, std::size_t columns, float gain, Random random) {
  const auto [count, length] = std::minmax(rows, columns);
  std::vector<float> vectors(count * length);
  for (float& x : vectors) x = static_cast<float>(random.normal());
  const auto dot = [n = length](const float* a, const float* b) {
    return OneLane().sum(n, [&](std::size_t j) { return a[j] * b[j]; });
  };

  std::vector<float> matrix(vectors.size());
  for (std::size_t i = 0; i < count; ++i) {
    float* vector = &vectors[i * length];
    for (const float* earlier = vectors.data(); earlier < vector; earlier += length) {
      const float shared = dot(vector, earlier);
      for (std::size_t j = 0; j < length; ++j) vector[j] -= shared * earlier[j];
    }
    const float norm = std::sqrt(dot(vector, vector));
    for (std::size_t j = 0; j < length; ++j)
      matrix[rows <= columns ? i * columns + j : j * columns + i] = gain * (vector[j] /= norm);
  }
  return matrix;
}

}  // namespace

Architecture design_policy(const PolicyOptions& options, const Spaces& spaces) {
  const Architecture plain = plain_policy(options, spaces);
  const Shape input = spaces.extra > 0 ? Shape{plain.input.size() + spaces.extra} : plain.input;
  Architecture net{.input = input, .bias = options.bias};
  if (options.normalises) add_normalisation(net);
  if (!options.separate_value) add_body(net, plain, spaces.extra);
  if (options.single_head) {
    net.layers.push_back(plain.layers.back());
    return net;
  }

  const Model before(net);
  const auto head = [&](std::size_t outputs) {
    Architecture branch{
        .input = net.layers.empty() ? input : before.stages().back().layer->output_shape(),
        .bias = options.bias};
    if (options.separate_value) add_body(branch, plain, spaces.extra);
    branch.layers.push_back(fmt::format("dense:{}", outputs));
    return Branch{branch};
  };
  std::vector<Branch> heads{head(spaces.logits() + spaces.numbers())};
  if (spaces.numbers() > 0)
    add_constants(heads.emplace_back().net, spaces.numbers(), options.log_deviation);
  heads.push_back(head(1));
  add_branches(net, heads);
  return net;
}

void initialise_policy(const Model& model, const PolicyOptions& options, std::uint64_t seed,
                       std::span<float> flat) {
  const Model::Stage& last = model.stages().back();
  if (options.single_head) {
    model.initialise(seed, flat);
    const std::span<float> heads = last.weights.of(flat);
    const std::size_t outputs = last.layer->output_shape().size();
    for (std::size_t i = 0; i < heads.size(); ++i)
      heads[i] *= i % outputs == outputs - 1 ? 1 : kPolicyGain;
    return;
  }

  // The first branch ends with the policy's head, and the model with the value's.
  const std::string first_branch = fmt::format("{}.0.", last.place);
  const Parameter* policy_head = nullptr;
  const Parameter* value_head = nullptr;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.fan_in == 0) continue;
    (parameter.name.starts_with(first_branch) ? policy_head : value_head) = &parameter;
  }

  std::uint64_t index = 0;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.fan_in == 0) {
      std::ranges::fill(flat.subspan(parameter.offset, parameter.size()), parameter.start);
      continue;
    }
    const bool hidden = &parameter != value_head && parameter.name.ends_with("weight");
    const float gain = &parameter == policy_head ? kPolicyGain
                       : hidden                  ? std::numbers::sqrt2_v<float>
                                                 : 1;
    const std::size_t rows = parameter.shape.front();
    parameter.from_torch(orthogonal(rows, parameter.size() / rows, gain,
                                    Random(stream_key(seed, Purpose::weights, 0, index++))),
                         flat);
  }
}

}  // namespace drover::rl
