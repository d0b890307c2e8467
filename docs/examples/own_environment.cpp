// An environment of one's own:
//   mpirun -n 3 ./own_environment impala --env homing --target-return 0.8
#include <drover/drover.h>

#include <cmath>
#include <cstring>

namespace rl = drover::rl;

/// Walk left or right along a line, and reach the origin within 20 steps. Distance costs.
class Homing {
 public:
  static rl::Spaces spaces(const rl::EnvironmentOptions& /*options*/) {
    return {.frame = {1}, .choices = 2};
  }

  explicit Homing(drover::Random& random) : x_(static_cast<float>(random.uniform(-1, 1))) {}

  rl::Result step(const float* action, drover::Random& /*random*/) {
    x_ += *action == 0 ? -0.1F : 0.1F;
    if (std::abs(x_) < 0.1F) return {1, rl::Ending::terminated};
    return {-0.1F * std::abs(x_), ++steps_ < 20 ? rl::Ending::none : rl::Ending::truncated};
  }

  void observe(std::span<std::byte> frame, const rl::Spaces& /*spaces*/) const {
    std::memcpy(frame.data(), &x_, sizeof x_);
  }

 private:
  float x_;
  int steps_ = 0;
};

int main(int argc, char** argv) {
  drover::register_environment<Homing>("homing");
  return drover::main(argc, argv);
}
