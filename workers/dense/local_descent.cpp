#include "drover/workers/dense/local_descent.h"

#include "drover/optim/local_step.h"

namespace drover {

LocalDescent::LocalDescent(Device& device, std::size_t size, const Options& options)
    : device_(device),
      options_(options),
      weights_(device, size),
      gradient_(device, size),
      squared_norm_(device, 1),
      verdict_(device, 1) {
  if (options_.trainable.empty()) options_.trainable = {{0, size}};
  const Verdict unclipped{.gradient_scale = 1};
  device.upload(std::span(&unclipped, 1), verdict_.span());
}

void LocalDescent::begin(ConstFloats origin, Floats distance, Progress progress) {
  origin_ = origin;
  distance_ = distance;
  lr_ = static_cast<float>(options_.schedule.after(progress));
  at_origin_ = true;
  device_.zero(distance);
  if (options_.trainable.front().size() == origin.size()) return;
  device_.zero(weights_.span());  // Steps will write only those that are not frozen.
  device_.for_each(origin.size(), AddKernel{weights_.span().address(), origin.address(), 1});
}

void LocalDescent::step() {
  if (options_.clip_norm > 0) {  // A gradient that is not finite is found in the distance.
    device_.add_squared_norm(gradient(), squared_norm_.span());
    device_.for_each(1, JudgeKernel{squared_norm_.span().address(), verdict_.span().address(),
                                    options_.clip_norm, 0});
  }
  for (const Range part : options_.trainable) {
    device_.for_each(
        part.size(),
        LocalStepKernel{part.of(origin_).address(), part.of(gradient()).address(),
                        part.of(distance_).address(), part.of(weights_.span()).address(),
                        verdict_.span().address(), lr_, static_cast<float>(options_.l2),
                        static_cast<float>(options_.proximal)});
  }
  at_origin_ = false;
}

void LocalDescent::end(double share) {
  if (share == 1) return;
  device_.for_each(distance_.size(), ScaleKernel{distance_.address(), static_cast<float>(share)});
}

}  // namespace drover
