// An update rule of one's own:
//   mpirun -n 3 ./own_optimizer train --data synthetic:images --optimizer lion
#include <drover/drover.h>

/// Lion (Chen et al., 2023) steps by the sign of a blend of the gradient and its running mean.
void lion(const drover::OwnOptimizer::Step& step) {
  const std::span<float> mean = step.state[0];
  for (std::size_t i = 0; i < step.weights.size(); ++i) {
    const float blend = 0.9F * mean[i] + 0.1F * step.gradient[i];
    step.weights[i] -= blend > 0 ? step.lr : blend < 0 ? -step.lr : 0;
    mean[i] = 0.99F * mean[i] + 0.01F * step.gradient[i];
  }
}

int main(int argc, char** argv) {
  drover::register_optimizer("lion", {.default_lr = 3e-4, .state = {"exp_avg"}, .apply = lion});
  return drover::main(argc, argv);
}
