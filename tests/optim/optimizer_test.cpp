#include <doctest/doctest.h>

#include "drover/ps/server/shard.h"

#include "support/arrays.h"
#include "support/vectors.h"

namespace drover::test {
namespace {

/// PyTorch's optimizer and options, as ours.
Learning learning_for(const nlohmann::json& test_case) {
  const nlohmann::json& given = test_case["options"];
  OptimizerOptions options{.name = test_case["optimizer"]};
  for (char& c : options.name) c = static_cast<char>(std::tolower(c));
  options.momentum = given.value("momentum", 0.0);
  if (options.name == "sgd" && options.momentum > 0) {
    options.name = given.value("nesterov", false) ? "nesterov" : "momentum";
  }
  options.alpha = given.value("alpha", 0.0);
  options.epsilon = given.value("eps", 0.0);
  if (given.contains("betas")) {
    options.beta1 = given["betas"][0];
    options.beta2 = given["betas"][1];
  }
  options.weight_decay = given.value("weight_decay", 0.0);
  if (options.name != "adamw") options.l2 = *options.weight_decay;
  const nlohmann::json& clip = test_case["clip_norm"];
  return {options, {.lr = given["lr"]}, clip.is_null() ? 0 : clip.get<double>()};
}

/// Many copies, so that both the vector loop and its remainder run.
std::vector<float> repeated(const std::vector<float>& values) {
  std::vector<float> copies;
  for (int i = 0; i < 13; ++i) copies.insert(copies.end(), values.begin(), values.end());
  copies.pop_back();
  return copies;
}

}  // namespace

TEST_CASE("every optimizer follows PyTorch, step for step" * doctest::test_suite("vectors")) {
  const nlohmann::json vectors = load_vectors("optimizers.json");
  const auto device = make_device();
  REQUIRE(!vectors["cases"].empty());
  for (const nlohmann::json& test_case : vectors["cases"]) {
    INFO(test_case["name"].get<std::string>());
    std::vector<float> image = repeated(vectors["initial_weights"]);
    Shard shard(*device, image.size(), learning_for(test_case));
    image.resize(shard.image_size());
    shard.load(image, {});
    for (std::size_t step = 0; step < vectors["gradients"].size(); ++step) {
      const std::vector<float> gradient = vectors["gradients"][step];
      shard.apply(to_device(*device, repeated(gradient)).span(),
                  device->squared_norm(to_device(*device, gradient).span()), 1);
      check_close(to_host(*device, shard.weights()), repeated(test_case["weights"][step]), 1e-5);
    }
  }
}

}  // namespace drover::test
