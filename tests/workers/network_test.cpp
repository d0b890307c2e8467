#include "drover/workers/nn/network.h"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <numeric>

#include "drover/workers/nn/layer_kernels.h"

#include "support/arrays.h"
#include "support/scratch.h"
#include "support/vectors.h"

namespace drover::test {
namespace {

using nlohmann::json;

std::vector<float> with_unit_weights(const std::vector<float>& targets, std::size_t rows) {
  std::vector<float> weighted;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    weighted.push_back(targets[i]);
    if ((i + 1) % (targets.size() / rows) == 0) weighted.push_back(1);
  }
  return weighted;
}

/// A network, and one batch of dense rows for it.
struct Rig {
  Rig(const Architecture& architecture, const std::vector<float>& x,
      const std::vector<float>& targets)
      : rows(x.size() / architecture.input.size()),
        network(*device, architecture, rows + 2, true),
        weights(network.model().size()),
        gradient(*device, weights.size()),
        on_x(to_device(*device, x)),
        on_targets(to_device(*device, with_unit_weights(targets, rows))) {
    std::vector<std::uint32_t> order(rows);
    std::iota(order.begin(), order.end(), 0);
    on_rows = to_device(*device, order);
  }

  Batch batch() const { return {on_rows.span(), on_targets.span(), on_x.span()}; }
  double differentiate(std::uint64_t key = 0) {
    network.differentiate(to_device(*device, weights).span(), batch(), key, gradient.span());
    return network.take_score().mean_loss();
  }

  std::unique_ptr<Device> device = make_device();
  std::size_t rows;
  Network network;
  std::vector<float> weights;
  DeviceArray<float> gradient, on_x, on_targets;
  DeviceArray<std::uint32_t> on_rows;
};

std::string layer_text(const json& layer) {
  const auto n = [&](const char* key) { return layer.at(key).get<int>(); };
  std::string type = layer["type"];
  if (type == "linear") return fmt::format("dense:{}", n("out_features"));
  if (type == "zeropad2d") return fmt::format("pad:{}:{}", n("before"), n("after"));
  if (type != "conv2d" && type != "maxpool2d") return type;
  const std::string window = fmt::format("{}:{}:{}", n("kernel"), n("stride"), n("padding"));
  return type == "conv2d" ? fmt::format("conv:{}:{}", n("out_channels"), window)
                          : "maxpool:" + window;
}

/// A PyTorch tensor's values, channels-last, times `scale`.
std::vector<float> channels_last(const json& tensor, const Shape& shape, double scale = 1) {
  const std::vector<double> data = tensor["data"];
  const std::size_t pixels = shape.height * shape.width;
  std::vector<float> values(data.size());
  for (std::size_t i = 0; i < data.size(); ++i) {
    const std::size_t within = i % shape.size();
    values[i - within + within % pixels * shape.channels + within / pixels] =
        static_cast<float>(scale * data[i]);
  }
  return values;
}

void check_case(const json& test_case) {
  constexpr double kTolerance = 1e-4;
  const json& layers = test_case["layers"];
  const std::vector<std::size_t> dims = test_case["input"]["shape"];
  Architecture architecture{dims.size() == 4 ? Shape{dims[1], dims[2], dims[3], true}
                                             : Shape{dims[1]}};
  for (const json& layer : layers) architecture.layers.push_back(layer_text(layer));
  double scale = 1;  // Our loss, as a multiple of PyTorch's.
  if (test_case["loss_type"] == "mse") {
    architecture.loss = LossKind::squared_error;
    scale = 0.5;
  } else if (test_case["loss_type"] == "bce_with_logits") {
    architecture.loss = LossKind::binary_cross_entropy;
  }

  Rig rig(architecture, channels_last(test_case["input"], architecture.input),
          test_case["target"]["data"]);
  const Model& model = rig.network.model();
  const auto tensor = [&](const Parameter& parameter, const char* suffix) -> const json& {
    return layers[std::stoi(parameter.name)].at(
        parameter.name.substr(parameter.name.find('.') + 1) + suffix);
  };
  for (const Parameter& parameter : model.parameters()) {
    REQUIRE(tensor(parameter, "")["shape"] == parameter.shape);
    parameter.from_torch(tensor(parameter, "")["data"].get<std::vector<float>>(), rig.weights);
  }

  check_close({static_cast<float>(rig.differentiate() / scale)},
              std::vector{test_case["loss"].get<double>()}, kTolerance);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = *model.stages()[i].layer;
    // Of two stages that were swapped, only the second has an output that PyTorch had.
    if (!model.stages()[i].has_output() || model.stages()[i].place > i) continue;
    check_close(to_host(*rig.device, rig.network.output_of(i)),
                channels_last(layers[i]["output"], layer.output_shape()), kTolerance);
  }
  check_close(to_host(*rig.device, rig.network.input_grad()),
              channels_last(test_case["input_grad"], architecture.input, scale), kTolerance);
  const std::vector<float> gradient = to_host(*rig.device, rig.gradient.span());
  for (const Parameter& parameter : model.parameters()) {
    INFO(parameter.name);
    check_close(parameter.to_torch(gradient), channels_last(tensor(parameter, "_grad"), {1}, scale),
                kTolerance);
  }
}

const Problem kImages{Storage::bytes, {1, 28, 28, true}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}};

std::string torch_of(const std::string& model, const Problem& problem = kImages) {
  return Model(design(model, problem, true)).torch();
}

}  // namespace

TEST_CASE("layers and losses match PyTorch's autograd" * doctest::test_suite("vectors")) {
  const json vectors = load_vectors("layers.json");
  REQUIRE(!vectors["cases"].empty());
  for (const json& test_case : vectors["cases"]) {
    INFO(test_case["name"].get<std::string>());
    check_case(test_case);
  }
}

TEST_SUITE_BEGIN("device");

TEST_CASE("gradients match finite differences, through dropout and without biases") {
  for (const bool bias : {true, false}) {
    Random random(1);
    const Architecture architecture{
        {2, 5, 4, true},
        {"conv:2:1", "residual", "pad:1:0", "conv:3:2:2:1", "tanh", "dropout:0.3", "flatten",
         "dense:5", "tanh", "dropout", "dense:3"},
        LossKind::cross_entropy,
        bias};
    Rig rig(architecture, random_floats(random, 160), {0, 2, 1, 1});
    rig.network.model().initialise(1, rig.weights);
    rig.differentiate(9);
    const std::vector<float> gradient = to_host(*rig.device, rig.gradient.span());
    std::vector<double> want;
    for (float& weight : rig.weights) {
      const float original = std::exchange(weight, weight + 0.001F);
      const double above = rig.differentiate(9);
      weight = original - 0.001F;
      want.push_back((above - rig.differentiate(9)) / 0.002);
      weight = original;
    }
    check_close(gradient, want, 2e-3);
  }
}

TEST_CASE("tanh is right to a few units in the last place, and keeps a NaN") {
  for (int i = -4000; i < 4000; ++i) {
    const float x = std::pow(1.01F, static_cast<float>(i));
    for (const float y : {x, -x}) {
      REQUIRE(std::abs(layers::TanhFunction::value(y) / std::tanh(double{y}) - 1) < 4e-7);
    }
  }
  CHECK(std::isnan(layers::TanhFunction::value(std::nanf(""))));
}

TEST_CASE("smooth activations and their slopes match the C library's, at any size of input") {
  const auto check = []<class Function>(Function, const auto& exact) {
    for (int i = -300; i < 1700; ++i) {
      for (const float x :
           {std::pow(1.05F, static_cast<float>(i)), -0.01F * static_cast<float>(i)}) {
        CAPTURE(x);
        const float y = Function::value(x);
        REQUIRE(std::abs(y - exact(x)) <= 3e-7 * (1 + std::abs(exact(x))));
        if (x > 1e6) continue;
        const double slope = (exact(x + 1e-3) - exact(x - 1e-3)) / 2e-3;
        REQUIRE(std::abs(Function::chain(Function::kChainsFromInput ? x : y, 1) - slope) < 1e-5);
      }
    }
    CHECK(std::isnan(Function::value(std::nanf(""))));
  };
  check(layers::SigmoidFunction(), [](double x) { return 1 / (1 + std::exp(-x)); });
  check(layers::SiluFunction(), [](double x) { return x / (1 + std::exp(-x)); });
  check(layers::GeluFunction(), [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; });
}

TEST_CASE("a norm keeps the spread of values that lie far from zero") {
  constexpr std::size_t kSide = 300;
  Random random(5);
  std::vector<float> x = random_floats(random, kSide * kSide);
  for (float& value : x) value += 10'000;
  for (const char* norm : {"batchnorm", "layernorm"}) {
    Rig rig({{kSide}, {norm, "dense:2"}}, x, std::vector<float>(kSide));
    rig.network.model().initialise(1, rig.weights);
    rig.differentiate();
    CHECK(rig.device->squared_norm(rig.network.output_of(0)) / kSide / kSide ==
          doctest::Approx(1).epsilon(1e-3));
  }
}

TEST_CASE("dropout drops its share afresh for each key, keeps the mean, and is off to evaluate") {
  const std::vector<float> ones(20'000, 1);
  Rig rig({{ones.size()}, {"dropout:0.25", "dense:2"}}, ones, {0});
  const auto output = [&] { return to_host(*rig.device, rig.network.output_of(0)); };
  rig.differentiate(1);
  const std::vector<float> first = output();
  CHECK(std::abs(std::ranges::count(first, 0) - 5000) < 300);
  CHECK(std::ranges::max(first) == doctest::Approx(4.0 / 3));
  rig.differentiate(2);
  CHECK(output() != first);
  rig.network.evaluate(to_device(*rig.device, rig.weights).span(), rig.batch());
  CHECK(output() == ones);
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("workers");

TEST_CASE("a model's name expands to the equal Sequential") {
  CHECK(torch_of("mlp:256,128") ==
        "nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), "
        "nn.Linear(128, 10))");
  CHECK_CONTAINS(torch_of("cnn"),
                 "nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))");
  CHECK(torch_of("dense:9,tanh,dense:10") == torch_of("dense:9,tanh"));
  CHECK(torch_of("maxpool:2,flatten,dense") == torch_of("maxpool:2"));
  CHECK(Model(design("resnet:20", {Storage::bytes, {3, 32, 32, true}, kImages.classes}, true))
            .parameter_count() == 272'474);
  const Problem binary{Storage::sparse, {5}, {-1, 1}};
  CHECK(torch_of("logistic", binary) == "nn.Sequential(nn.Linear(5, 1))");
  CHECK(torch_of("softmax", binary) == "nn.Sequential(nn.Linear(5, 2))");
}

TEST_CASE("a model that cannot be built says why") {
  for (const auto& [model, message] : std::vector<std::pair<std::string, std::string>>{
           {"vgg", "unknown model \"vgg\""},
           {"resnet", "depth is missing"},
           {"resnet:18", "6n + 2"},
           {"dense:1,layernorm", "leave nothing"},
           {"avgpool:2:pad=2", "at most half"},
           {"mlp:", "\"\" is not a width"},
           {"mlp:8,0", "\"0\" is not a width"},
           {"dense:8,mish", "unknown layer \"mish\"; choose dense, conv"},
           {"dense:8", "must have the data's 10 outputs"},
           {"conv:8", "kernel is missing"},
           {"conv:8:3:padding=1",
            "\"padding\" is not expected; conv takes filters, kernel, stride, pad"},
           {"maxpool:16,conv:4:2", "larger than its 1x1 input"},
           {"maxpool:2:pad=2", "at most half"},
           {"dense:8,conv:4:1", "no longer an image"},
           {"dropout:1,relu", "from 0 to 0.99"},
           {"mlp:2000000000,2000000000", "too large for memory"},
           {"pad:4096,conv:65536:1", "too large for memory"}}) {
    const std::string& text = model;
    CHECK_CONTAINS(error_from([&] { torch_of(text); }), message);
  }
  const Problem sparse{Storage::sparse, {5}, {0, 1}};
  CHECK_CONTAINS(error_from([&] { torch_of("cnn", sparse); }), "needs images");
  CHECK_CONTAINS(error_from([&] { torch_of("dropout,dense:2", sparse); }),
                 "first layer must be dense");
}

TEST_SUITE_END();
}  // namespace drover::test
