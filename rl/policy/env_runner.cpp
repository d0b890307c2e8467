#include "drover/rl/policy/env_runner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/rl/policy/distributions.h"

namespace drover::rl {

EnvRunner::EnvRunner(Device& device, Environments& environments, Options options)
    : lane_(device.lane()),
      environments_(environments),
      spaces_(environments.spaces()),
      count_(options.count),
      greedy_(options.greedy),
      random_(options.seed),
      network_(device, spaces_, std::move(options.architecture), count_),
      device_frames_(device, spaces_.stack * count_ * spaces_.frame_bytes()),
      frames_(device_frames_.host()),
      landed_outputs_(device, count_ * spaces_.outputs()),
      outputs_(landed_outputs_.host()),
      actions_(count_ * spaces_.action_size()),
      bounded_(actions_.size()),
      log_probabilities_(count_),
      rewards_(count_),
      endings_(count_),
      final_frames_(count_ * spaces_.frame_bytes()),
      running_(count_) {
  const std::size_t stack = spaces_.stack;
  for (std::size_t i = 0; i < stack * count_ * stack; ++i) {
    chosen_.push_back((i / (count_ * stack) + i) % stack * count_ + i / stack % count_);
  }
  device_chosen_ = {device, chosen_};

  environments_.reset(slot(stack - 1).of(frames_));
  for (std::size_t environment = 0; environment < count_; ++environment) begin_episode(environment);
  require_finite(frames_);
}

Range EnvRunner::slot(std::size_t index) const {
  const std::size_t bytes = count_ * spaces_.frame_bytes();
  const std::size_t begin = (oldest_ + index) % spaces_.stack * bytes;
  return {begin, begin + bytes};
}

std::span<const std::byte> EnvRunner::frame(std::size_t environment, std::size_t index) const {
  return slot(index).of(frames_).subspan(environment * spaces_.frame_bytes(),
                                         spaces_.frame_bytes());
}

std::span<const std::byte> EnvRunner::final_frame(std::size_t environment) const {
  return std::span(final_frames_)
      .subspan(environment * spaces_.frame_bytes(), spaces_.frame_bytes());
}

/// An episode's first frame also stands for those before it.
void EnvRunner::begin_episode(std::size_t environment) {
  running_[environment] = {.environment = static_cast<std::int64_t>(environment)};
  any_began_ = true;
  for (std::size_t index = 0; index + 1 < spaces_.stack; ++index) {
    std::ranges::copy(frame(environment, spaces_.stack - 1),
                      &frames_[slot(index).begin + environment * spaces_.frame_bytes()]);
  }
}

void EnvRunner::decide(ConstFloats weights) {
  const std::size_t places = count_ * spaces_.stack;
  device_frames_.upload(
      *lane_, std::exchange(any_began_, false) ? device_frames_.all() : slot(spaces_.stack - 1));
  lane_->lead();
  const ConstFloats outputs =
      network_.look(weights, device_frames_.on_device(),
                    device_chosen_.on_device().subspan(oldest_ * places, places));
  lane_->follow();
  lane_->download(outputs, outputs_);
  lane_->finish();
  if (!all_finite(outputs_)) {
    throw Error("the policy is not finite; lower --lr, or scale the observations");
  }
  spaces_.discrete() ? draw_actions<Categorical<float>>() : draw_actions<Gaussian<float>>();
}

template <class Policy>
void EnvRunner::draw_actions() {
  const std::size_t width = spaces_.outputs();
  for (std::size_t environment = 0; environment < count_; ++environment) {
    const Policy mu(&outputs_[environment * width], width - 1);
    float* action = &actions_[environment * spaces_.action_size()];
    greedy_ ? mu.mode(action) : mu.sample(random_, action);
    log_probabilities_[environment] = mu.log_probability(action);
  }
}

/// The policy works in units that make finite bounds -1 and 1, and knows nothing of their clipping.
std::span<const float> EnvRunner::bounded_actions() {
  if (spaces_.discrete()) return actions_;
  for (std::size_t i = 0; i < actions_.size(); ++i) {
    const float low = spaces_.low[i % spaces_.low.size()];
    const float high = spaces_.high[i % spaces_.low.size()];
    const float scaled =
        std::isfinite(high - low) ? low + (high - low) * (actions_[i] + 1) / 2 : actions_[i];
    bounded_[i] = std::clamp(scaled, low, high);
  }
  return bounded_;
}

void EnvRunner::step() {
  const std::span<std::byte> frames = slot(0).of(frames_);
  environments_.step(bounded_actions(), {frames, rewards_, endings_, final_frames_});
  oldest_ = (oldest_ + 1) % spaces_.stack;
  require_finite(frames);
  if (!all_finite(rewards_)) throw Error("the environment paid a reward that is not finite");

  for (std::size_t environment = 0; environment < count_; ++environment) {
    Episode& episode = running_[environment];
    episode.total += rewards_[environment];
    ++episode.length;
    if (!resets(endings_[environment])) continue;
    if (endings_[environment] == Ending::truncated) require_finite(final_frame(environment));
    episodes_.push_back(episode);
    begin_episode(environment);
  }
}

void EnvRunner::require_finite(std::span<const std::byte> frames) const {
  if (spaces_.bytes ||
      all_finite({reinterpret_cast<const float*>(frames.data()), frames.size() / sizeof(float)}))
    return;
  throw Error("the environment gave an observation that is not finite");
}

}  // namespace drover::rl
