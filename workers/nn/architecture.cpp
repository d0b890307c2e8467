#include "drover/workers/nn/architecture.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "drover/core/error.h"
#include "drover/core/spec.h"
#include "drover/core/text.h"
#include "drover/workers/cluster/centres.h"
#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/model.h"

namespace drover {
namespace {

using Layers = std::vector<std::string>;
using Takes = LayerType::Takes;

std::string name_of(const std::string& layer) {
  return split(layer, ':').front();
}

Takes input_of(const std::string& layer) {
  return layer_types().at(name_of(layer)).takes;
}

Layers mlp(std::string_view model) {
  Layers layers;
  for (const std::string& width :
       split(model.substr(std::min<std::size_t>(4, model.size())), ',')) {
    if (parse_integer(width).value_or(0) < 1) {
      throw InputError(fmt::format("{} is not a width; write the hidden layers as in mlp:256,128",
                                   quote(width)));
    }
    layers.push_back("dense:" + width);
    layers.emplace_back("relu");
  }
  return layers;
}

/// The nets for small images of He et al. (2015): three stages, and a depth of 6n + 2.
Layers resnet(std::string_view model) {
  Spec spec(model, ":");
  const std::int64_t depth = spec.integer("depth", 8, 1202);
  spec.finish();
  if (depth % 6 != 2) spec.refuse("the depth must be 6n + 2, such as 8, 20, 32 or 56");
  Layers layers{"conv:16:3:pad=1:bias=0", "batchnorm", "relu"};
  for (const int filters : {16, 32, 64}) {
    for (int block = 0; block < depth / 6; ++block)
      layers.push_back(
          fmt::format("basicblock:{}:{}", filters, block == 0 && filters > 16 ? 2 : 1));
  }
  layers.emplace_back("globalpool");
  return layers;
}

/// The layers as the user gave them.
Layers expand(std::string_view model) {
  if (is_linear(model) || factors_of(model) || kmeans::clusters_of(model)) return {};
  if (is_mlp(model)) return mlp(model);
  const bool registered = named_models().contains(model) || layer_types().contains("resnet");
  if (split(model, ':').front() == "resnet" && !registered) return resnet(model);
  Layers layers = split(named_models().contains(model) ? named_models().at(model) : model, ',');
  if (layers.size() == 1 && !layer_types().contains(name_of(layers[0]))) {
    throw InputError(fmt::format(
        "unknown model {}; choose linear, logistic, softmax, fm:K, mlp:W,W..., resnet:N, "
        "deepfm:K:W,W..., dlrm:K:W,W..., kmeans:K, "
        "{}, or a list of layers ({})",
        quote(model), fmt::join(named_models().names(), ", "), format_list(layer_types().names())));
  }
  std::ranges::for_each(layers, input_of);  // Refuses unknown names.
  return layers;
}

/// A list that ends in a dense layer has given the output layer; any other is given one.
void add_output(Layers& layers, std::size_t outputs) {
  if (!layers.empty() && name_of(layers.back()) == "dense") {
    Spec last(layers.back(), ":");
    const auto wanted = static_cast<std::int64_t>(outputs);
    if (last.integer("width", 1, Shape::kMaxSize, wanted) != wanted) {
      last.refuse(
          fmt::format("the last layer must have the data's {}; end with dense:{}, or with "
                      "an activation and it is added for you",
                      counted(wanted, "output"), wanted));
    }
    last.finish();
    layers.pop_back();
  }
  layers.push_back(fmt::format("dense:{}", outputs));
}

}  // namespace

Registry<std::string>& named_models() {
  static Registry<std::string> registry(
      "model",
      {{"cnn", "conv:32:3:pad=1,relu,maxpool:2,conv:64:3:pad=1,relu,maxpool:2,dense:128,relu"}});
  return registry;
}

bool is_linear(std::string_view model) {
  return model == "linear" || model == "logistic" || model == "softmax";
}

bool is_mlp(std::string_view model) {
  return model == "mlp" || model.starts_with("mlp:");
}

std::optional<std::size_t> factors_of(std::string_view model) {
  constexpr std::int64_t kMostFactors = 4096;
  constexpr std::int64_t kUsualFactors = 16;
  const std::string name = name_of(std::string(model));
  const bool registered = named_models().contains(model) || layer_types().contains(name);
  if (name != "fm" && (registered || (name != "deepfm" && name != "dlrm"))) return std::nullopt;
  Spec spec(name == "fm" ? model : model.substr(0, model.find(':', name.size() + 1)), ":");
  const std::int64_t factors = spec.integer("factors", 1, kMostFactors, kUsualFactors);
  spec.finish();
  return factors;
}

std::string mlp_of(std::string_view model) {
  if (is_mlp(model)) return std::string(model);
  if (!factors_of(model) || model.starts_with("fm")) return "";
  const std::size_t widths = model.find(':', model.find(':') + 1);
  return fmt::format("mlp{}", widths == std::string_view::npos ? ":256,128" : model.substr(widths));
}

Goal goal_of(std::string_view model) {
  if (const std::string hidden = mlp_of(model); !hidden.empty()) mlp(hidden);  // Checks the widths.
  if (!expand(model).empty() || factors_of(model) || kmeans::clusters_of(model))
    return Goal::automatic;
  return model == "linear" ? Goal::regression : Goal::classification;
}

std::string with_dropout(std::string_view model, double rate) {
  if (rate > 0 && factors_of(model) && !mlp_of(model).empty())
    throw InputError("the layers over a table have no dropout; leave --dropout out, and use --l2");
  const Layers layers = expand(model);
  const bool has_dropout = std::ranges::count(layers, "dropout", name_of) > 0;
  if (!has_dropout && rate == 0) return std::string(model);

  const std::string dropout = fmt::format("dropout:{}", rate);
  Layers changed;
  bool hidden = false;
  for (const std::string& layer : layers) {
    if (!has_dropout && hidden && name_of(layer) == "dense") changed.push_back(dropout);
    changed.push_back(name_of(layer) == "dropout" ? dropout : layer);
    hidden = hidden || layer != "flatten";
  }
  if (!has_dropout && hidden && name_of(layers.back()) != "dense") changed.push_back(dropout);
  if (std::ranges::count(changed, dropout) == 0)
    throw InputError(
        fmt::format("{} has no hidden layer for --dropout; leave it out", quote(model)));
  return fmt::format("{}", fmt::join(changed, ","));
}

std::string with_any_outputs(std::string_view model) {
  Layers layers = expand(model);
  if (layers.empty() || name_of(layers.back()) != "dense") return std::string(model);
  layers.back() = "dense";
  return fmt::format("{}", fmt::join(layers, ","));
}

LossKind loss_for(std::string_view model, const Problem& problem) {
  if (problem.classes.empty()) return problem.loss;
  return (model == "logistic" || factors_of(model)) && problem.classes.size() == 2
             ? LossKind::binary_cross_entropy
             : LossKind::cross_entropy;
}

std::size_t outputs_for(LossKind loss, const Problem& problem) {
  return loss == LossKind::cross_entropy ? problem.classes.size() : problem.target_stride() - 1;
}

Architecture assemble(std::string_view model, const Shape& input, std::size_t outputs, bool bias) {
  Architecture net{.input = input, .layers = expand(model), .bias = bias};
  Layers& layers = net.layers;
  add_output(layers, outputs);

  const auto first_spatial = std::ranges::find(layers, Takes::images, input_of);
  const auto first_dense = std::ranges::find(layers, Takes::vectors, input_of);
  if (first_spatial != layers.end() && !input.is_image) {
    throw InputError(fmt::format("the layer {} needs images, but the input is {}; use mlp:W,W...",
                                 quote(*first_spatial),
                                 counted(static_cast<std::int64_t>(input.size()), "number")));
  }
  if (std::find(layers.begin(), first_dense, "flatten") != first_dense) return net;
  if (first_spatial < first_dense) {
    layers.insert(first_dense, "flatten");
  } else {
    net.input = {input.size()};  // Like PyTorch code, take the images already flat.
  }
  return net;
}

Architecture design(std::string_view model, const Problem& problem, bool bias) {
  if (const auto clusters = kmeans::clusters_of(model)) return kmeans::design(*clusters, problem);
  const LossKind loss = loss_for(model, problem);
  Architecture net = assemble(model, problem.shape, outputs_for(loss, problem), bias);
  net.loss = loss;
  if (Model(net).state_size() > 0) {
    throw InputError(
        "lstm is for the policies of drover rl, since rows of data have no order; leave it out");
  }
  if (problem.storage == Storage::sparse && input_of(net.layers.front()) != Takes::vectors) {
    throw InputError(
        fmt::format("sparse rows stay sparse, so the first layer must be dense, not {}",
                    quote(net.layers.front())));
  }
  return net;
}

}  // namespace drover
