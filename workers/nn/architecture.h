#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/registry.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/data/shape.h"
#include "drover/workers/nn/loss.h"

namespace drover {

class Layer;

/// A model in full: one entry of `layers` for each module of the equal torch.nn.Sequential.
struct Architecture {
  Shape input;
  std::vector<std::string> layers;
  LossKind loss = LossKind::cross_entropy;
  bool bias = true;
  std::set<std::size_t> frozen;  ///< Places in `layers` whose weights do not learn.
  /// Layers that code has built, and users cannot name, by their entries in `layers`.
  std::map<std::string, std::function<std::unique_ptr<Layer>(const Shape& input)>> built;
};

/// Whether a --model is linear, logistic or softmax.
bool is_linear(std::string_view model);
bool is_mlp(std::string_view model);
/// The K of fm:K, deepfm:K:W,W... or dlrm:K:W,W...
std::optional<std::size_t> factors_of(std::string_view model);
/// The mlp:W,W... within the last two of those, or that the model is. Otherwise it is empty.
std::string mlp_of(std::string_view model);
LossKind loss_for(std::string_view model, const Problem& problem);
std::size_t outputs_for(LossKind loss, const Problem& problem);

/// Checks what can be checked of a --model without data, and returns the goal that it implies.
Goal goal_of(std::string_view model);

/// The --model with that rate in its dropout layers. If it has none, it gets one before each dense
/// layer that takes a hidden layer's output.
std::string with_dropout(std::string_view model, double rate);
/// The --model without any width that it gives its output layer.
std::string with_any_outputs(std::string_view model);

/// Fits a --model to its input: expands its name, flattens images, and adds the output layer.
Architecture assemble(std::string_view model, const Shape& input, std::size_t outputs, bool bias);

/// Likewise, with the outputs and the loss that a problem needs.
Architecture design(std::string_view model, const Problem& problem, bool bias);

/// Lists of layers that have a name.
Registry<std::string>& named_models();

}  // namespace drover
