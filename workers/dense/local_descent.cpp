#include "drover/workers/dense/local_descent.h"

#include <utility>

#include "drover/optim/local_step.h"

namespace drover {

LocalDescent::LocalDescent(Device& device, std::size_t size, Options options)
    : device_(device),
      options_(std::move(options)),
      weights_(device, size),
      gradient_(device, size),
      optimizer_({.name = options_.optimizer, .l2 = options_.l2}),
      state_(device, options_.state_names().size() * size),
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
  if (state().empty() && options_.trainable.front().size() == origin.size()) return;
  device_.zero(weights_.span());  // Steps will write only those that are not frozen.
  device_.for_each(origin.size(), AddKernel{weights_.span().address(), origin.address(), 1});
}

void LocalDescent::step(std::int64_t number) {
  if (options_.clip_norm > 0) {  // A gradient that is not finite is found in the distance.
    device_.add_squared_norm(gradient(), squared_norm_.span());
    device_.for_each(1, JudgeKernel{squared_norm_.span().address(), verdict_.span().address(),
                                    options_.clip_norm, 0});
  }
  for (const Range part : options_.trainable) {
    if (!state().empty()) {
      step_by_rule(part, number);
      continue;
    }
    device_.for_each(
        part.size(),
        LocalStepKernel{part.of(origin_).address(), part.of(gradient()).address(),
                        part.of(distance_).address(), part.of(weights_.span()).address(),
                        verdict_.span().address(), lr_, static_cast<float>(options_.l2),
                        static_cast<float>(options_.proximal)});
  }
  at_origin_ = false;
}

void LocalDescent::step_by_rule(Range part, std::int64_t number) {
  const std::size_t size = origin_.size();
  Update update{.weights = part.of(weights_.span()),
                .gradient = part.of(gradient()),
                .verdict = verdict_.span(),
                .lr = lr_,
                .step = number};
  for (std::size_t i = 0; i * size < state().size(); ++i)
    update.state.at(i) = part.of(state().subspan(i * size, size));
  optimizer_.apply(device_, update);
}

void LocalDescent::end(double share) {
  if (!state().empty()) {
    device_.for_each(distance_.size(), AddKernel{distance_.address(), origin_.address(), 1});
    device_.for_each(distance_.size(),
                     AddKernel{distance_.address(), weights_.span().address(), -1});
  }
  if (share == 1) return;
  device_.for_each(distance_.size(), ScaleKernel{distance_.address(), static_cast<float>(share)});
}

}  // namespace drover
