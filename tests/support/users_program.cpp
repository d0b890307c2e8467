// A user's program whose parts copy built-in ones, or throw.
#include <drover/drover.h>

#include <cmath>
#include <stdexcept>

namespace {

namespace rl = drover::rl;

/// As tanh. With an argument, it throws after so many batches.
class Squash final : public drover::OwnLayer {
 public:
  Squash(drover::Spec& spec, std::size_t inputs)
      : width_(inputs), life_(spec.integer("life", 0, 1000, -1)) {}

  Sizes sizes() const override { return {width_}; }
  std::string torch() const override { return "nn.Tanh()"; }

  void forward(In /*weights*/, In x, Out y) override {
    if (life_-- == 0) throw std::runtime_error("the layer wore out");
    for (std::size_t i = 0; i < x.size(); ++i) y[i] = std::tanh(x[i]);
  }

  void backward(In /*weights*/, In x, In dy, Out /*dweights*/, Out dx) override {
    for (std::size_t i = 0; i < x.size(); ++i) dx[i] += dy[i] / (std::cosh(x[i]) * std::cosh(x[i]));
  }

 private:
  std::size_t width_;
  std::int64_t life_;
};

void as_adagrad(const drover::OwnOptimizer::Step& step) {
  for (std::size_t i = 0; i < step.weights.size(); ++i) {
    const float g = step.gradient[i];
    step.weights[i] -= step.lr * g / (std::sqrt(step.state[0][i] += g * g) + 1e-10F);
  }
}

struct Brittle {
  static rl::Spaces spaces(const rl::EnvironmentOptions& /*options*/) {
    return {.frame = {1}, .choices = 2};
  }

  explicit Brittle(drover::Random& /*random*/) {}

  static rl::Result step(const float* /*action*/, drover::Random& random) {
    if (random.below(20'000) == 0) throw std::logic_error("the world ended");
    return {0, rl::Ending::none};
  }

  static void observe(std::span<std::byte> frame, const rl::Spaces& /*spaces*/) {
    std::ranges::fill(frame, std::byte{});
  }
};

}  // namespace

int main(int argc, char** argv) {
  drover::register_layer<Squash>("squash");
  drover::register_layer<Squash>("gelu");  // As a program from before Drover had one might.
  drover::register_optimizer("copy", {0.02, {"sum"}, as_adagrad});
  const auto heavy_ball = [](const drover::OwnOptimizer::Step& step) {
    for (std::size_t i = 0; i < step.weights.size(); ++i) {
      step.state[0][i] = 0.9F * step.state[0][i] + step.gradient[i];
      step.weights[i] -= step.lr * step.state[0][i];
    }
  };
  drover::register_optimizer("heavy", {0.02, {"momentum_buffer"}, heavy_ball, 0.9});
  drover::register_optimizer("broken",
                             {0.02, {}, [](const auto&) { throw std::range_error("no step"); }});
  drover::register_environment<Brittle>("brittle");
  return drover::main(argc, argv);
}
