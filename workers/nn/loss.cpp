#include "drover/workers/nn/loss.h"

#include <utility>

namespace drover {

const Registry<LossKind>& loss_kinds() {
  static const Registry<LossKind> registry(
      "loss", {{"squared_error", LossKind::squared_error},
               {"binary_cross_entropy", LossKind::binary_cross_entropy},
               {"cross_entropy", LossKind::cross_entropy},
               {"absolute_error", LossKind::absolute_error},
               {"huber", LossKind::huber},
               {"poisson", LossKind::poisson},
               {"squared_distance", LossKind::squared_distance}});
  return registry;
}

Loss::Loss(Device& device, LossKind kind, std::size_t max_rows)
    : device_(device), kind_(kind), host_tallies_(max_rows), tallies_(device, host_tallies_) {}

void Loss::score(const Batch& batch, ConstFloats outputs, Floats output_grad,
                 std::size_t rows_in_all) {
  const auto run = [&]<class Function>(Function) {
    device_.for_each_row(
        batch.size(), outputs.size() / batch.size(),
        LossKernel<Function>{outputs.address(), batch.targets.address(), batch.rows.address(),
                             output_grad.address(), tallies_.on_device().address(),
                             outputs.size() / batch.size(), 1 / static_cast<float>(rows_in_all)});
  };
  rows_ += static_cast<std::int64_t>(batch.size());
  switch (kind_) {
    case LossKind::squared_error:
      return run(MeanOf<SquaredError>());
    case LossKind::binary_cross_entropy:
      return run(MeanOf<BinaryCrossEntropy>());
    case LossKind::cross_entropy:
      return run(SoftmaxCrossEntropy());
    case LossKind::absolute_error:
      return run(MeanOf<AbsoluteError>());
    case LossKind::huber:
      return run(MeanOf<Huber>());
    case LossKind::poisson:
      return run(MeanOf<Poisson>());
    case LossKind::squared_distance:
      throw Error("k-means is no network");
  }
}

Score Loss::take_score() {
  tallies_.download();
  Score total{.rows = std::exchange(rows_, 0), .weight = 0};
  for (const Tally& tally : host_tallies_)
    total += {0, tally.loss, tally.correct, tally.squared_loss, tally.weight};
  device_.zero(tallies_.on_device());
  return total;
}

}  // namespace drover
