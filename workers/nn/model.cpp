#include "drover/workers/nn/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/random.h"
#include "drover/core/text.h"

namespace drover {
namespace {

/// Counts are multiplied as doubles until they are known to be below this, so that none overflows.
constexpr double kMostParameters = 0x1p48;

double product(const std::vector<std::size_t>& extents) {
  double result = 1;
  for (const std::size_t extent : extents) result *= static_cast<double>(extent);
  return result;
}

std::unique_ptr<Layer> make_layer(Spec& spec, const LayerInput& input) {
  const LayerType& type = layer_types().at(spec.name());
  if (type.takes == LayerType::Takes::images && !input.shape.is_image) {
    spec.refuse("the input is no longer an image; put this layer before the dense ones");
  }
  std::unique_ptr<Layer> layer = type.make(spec, input);
  spec.finish();
  return layer;
}

}  // namespace

Model::Model(Architecture architecture) : architecture_(std::move(architecture)) {
  const std::vector<std::string>& layers = architecture_.layers;
  for (std::size_t place = 0; place < layers.size(); ++place) {
    // ReLU commutes with a maximum, and has a fraction of the work after it.
    const bool swap = layers[place] == "relu" && place + 1 < layers.size() &&
                      split(layers[place + 1], ':').front() == "maxpool";
    if (swap) add(place + 1);
    add(place);
    place += swap ? 1 : 0;
  }
  for (std::size_t index = 1; index < stages_.size(); ++index) {
    Stage& before = stages_[index - 1];
    before.fuses_relu = before.layer->can_fuse_relu() && layers[stages_[index].place] == "relu";
  }
}

void Model::add(std::size_t place) {
  const std::string& text = architecture_.layers[place];
  const Shape input = stages_.empty() ? architecture_.input : stages_.back().layer->output_shape();
  const auto built = architecture_.built.find(text);
  Spec spec(built == architecture_.built.end() ? text : text.substr(0, text.find('[')), ":");
  std::unique_ptr<Layer> layer = built == architecture_.built.end()
                                     ? make_layer(spec, {input, architecture_.bias})
                                     : built->second(input);

  const Shape& output = layer->output_shape();
  if (product({output.channels, output.height, output.width}) > Shape::kMaxSize) {
    spec.refuse("the output is too large for memory, at over 2^31 values a row");
  }
  auto total = static_cast<double>(size());
  for (const Parameter& parameter : layer->parameters()) total += product(parameter.shape);
  if (total > kMostParameters)
    spec.refuse("the model is too large for memory, at over 2^48 parameters");
  const Placing placing = layout_.add(std::to_string(place), *layer);
  stages_.push_back({placing, std::move(layer), place});
}

std::size_t Model::parameter_count() const {
  std::size_t count = 0;
  for (const Parameter& parameter : parameters()) count += parameter.size();
  return count;
}

std::size_t Model::state_size() const {
  std::size_t size = 0;
  for (const Stage& stage : stages_) size += stage.layer->state_size();
  return size;
}

bool Model::convolves() const {
  return std::ranges::any_of(parameters(),
                             [](const Parameter& each) { return each.shape.size() == 4; });
}

double Model::working_memory(std::size_t rows, int threads) const {
  double outputs = 0;
  double widest = 0;
  double scratch = 0;
  for (const Stage& stage : stages_) {
    const auto width = static_cast<double>(stage.layer->output_shape().size());
    outputs += (stage.has_output() ? width : 0) + stage.layer->kept_size();
    widest = std::max(widest, width);
    scratch += stage.layer->scratch_size();
  }
  return sizeof(float) * (static_cast<double>(rows) * (outputs + 2 * widest) + threads * scratch);
}

std::string Model::torch() const {
  std::vector<std::string> modules(stages_.size());
  for (const Stage& stage : stages_) modules[stage.place] = stage.layer->torch();
  return fmt::format("nn.Sequential({})", fmt::join(modules, ", "));
}

void Model::require_batch(std::size_t rows) const {
  for (const Stage& stage : stages_) {
    if (rows >= stage.layer->fewest_rows() || is_frozen(stage)) continue;
    throw InputError(fmt::format(
        "layer {} ({}) needs at least {} rows in a batch; raise --batch, or use layernorm",
        stage.place, architecture_.layers[stage.place], stage.layer->fewest_rows()));
  }
}

void Model::freeze(const std::vector<std::string>& layers) {
  std::set<std::size_t> weighted;
  std::vector<std::string> choices;
  for (const Stage& stage : stages_) {
    if (stage.weights.size() == 0) continue;
    weighted.insert(stage.place);
    choices.push_back(fmt::format("{} ({})", stage.place, architecture_.layers[stage.place]));
  }
  for (const std::string& name : layers) {
    const auto place = static_cast<std::size_t>(parse_integer(name).value_or(-1));
    if (name == "body" && weighted.size() > 1) {
      architecture_.frozen.insert(weighted.begin(), std::prev(weighted.end()));
    } else if (weighted.contains(place)) {
      architecture_.frozen.insert(place);
    } else {
      throw InputError(fmt::format("--freeze names {}, but the layers that have weights are {}",
                                   quote(name), fmt::join(choices, ", ")));
    }
  }
  if (architecture_.frozen == weighted)
    throw InputError("--freeze names every layer that has weights; leave one to train");
}

std::vector<Range> Model::trainable() const {
  std::vector<Range> parts;
  if (architecture_.frozen.empty()) return parts;
  for (const Stage& stage : stages_) {
    if (stage.weights.size() > 0 && !is_frozen(stage)) parts.push_back(stage.extent());
  }
  return parts;
}

void Model::initialise(std::uint64_t seed, std::span<float> flat) const {
  if (stages_.size() == 1) return;  // A linear model is convex, and best started from zero.
  for (std::size_t index = 0; index < parameters().size(); ++index) {
    const Parameter& parameter = parameters()[index];
    const std::span<float> values = flat.subspan(parameter.offset, parameter.size());
    if (parameter.fan_in == 0) {
      std::ranges::fill(values, parameter.start);
      continue;
    }
    // A variance of 1 / fan_in keeps activations at the size of the input (LeCun et al., 1998).
    const double bound = std::sqrt(3 / static_cast<double>(parameter.fan_in));
    Random random(stream_key(seed, Purpose::weights, 0, index));
    for (float& weight : values) weight = static_cast<float>(random.uniform(-bound, bound));
  }
}

std::vector<float> Model::initial_buffers() const {
  std::vector<float> flat(layout_.buffers.size);
  for (const Parameter& buffer : buffers())
    std::fill_n(&flat[buffer.offset], buffer.size(), buffer.start);
  return flat;
}

}  // namespace drover
