#include "drover/rl/algorithms/dqn/replay.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace drover::rl {
namespace {

constexpr double kPriorityExponent = 0.6;  // These two are Ape-X's alpha and beta.
constexpr double kWeightExponent = 0.4;
constexpr double kLeastError = 1e-3;  // So that nothing is left out for good.

}  // namespace

ReplayBatch::ReplayBatch(Device& device, const Rollout::Form& form, std::size_t capacity)
    : frames(device, 2 * capacity * form.spaces.stack * form.spaces.frame_bytes()),
      before(device, form, capacity, 1),
      after(device, form, capacity, 1),
      steps(device, capacity) {}

void ReplayBatch::clear() {
  const auto each = [](auto&... arrays) { (arrays.clear(), ...); };
  each(transitions, frames, before, after, steps);
}

double Replay::bytes_for(const Rollout::Form& form) {
  const Rollout::Form one{form.spaces, 1, form.steps};
  return static_cast<double>(form.trajectories) *
         static_cast<double>(one.bytes(0) + 4 * sizeof(double) * form.steps);
}

Replay::Replay(Options options)
    : options_(std::move(options)),
      trajectory_bytes_(options_.form.frames_each() * options_.form.spaces.frame_bytes()),
      frames_(options_.form.trajectories * trajectory_bytes_),
      choices_(options_.form.transitions()),
      rewards_(choices_.size()),
      endings_(choices_.size()),
      priorities_(choices_.size()) {}

void Replay::add(const Rollout& rollout, Range trajectories) {
  const std::size_t steps = options_.form.steps;
  rollout.check(trajectories);
  for (std::size_t i = trajectories.begin; i < trajectories.end; ++i) {
    const std::size_t slot = std::exchange(next_, (next_ + 1) % options_.form.trajectories);
    const std::size_t first = slot * steps;
    std::copy_n(&rollout.frames[i * trajectory_bytes_], trajectory_bytes_,
                static_cast<std::byte*>(frames_.data()) + slot * trajectory_bytes_);
    std::copy_n(&rollout.actions[i * steps], steps, &choices_[first]);
    std::copy_n(&rollout.rewards[i * steps], steps, &rewards_[first]);
    std::copy_n(&rollout.endings[i * steps], steps, &endings_[first]);
    for (std::size_t t = first; t < first + steps; ++t) priorities_.set(t, highest_priority_);

    final_frames_.erase(final_frames_.lower_bound(first), final_frames_.lower_bound(first + steps));
    for (std::size_t index = 0; index < rollout.finals(); ++index) {
      const Rollout::Final final = rollout.final_at(index);
      if (final.transition / steps != i) continue;
      final_frames_[first + final.transition % steps] = {final.frame.begin(), final.frame.end()};
    }
  }
}

void Replay::draw(std::size_t count, const RewardShaping& shaping, Random& random,
                  ReplayBatch& batch) const {
  const double share = priorities_.total() / static_cast<double>(count);
  double lowest = priorities_.total();
  for (std::size_t i = 0; i < count; ++i) {
    batch.transitions.push_back(
        priorities_.find(share * (static_cast<double>(i) + random.uniform())));
    lowest = std::min(lowest, priorities_.at(batch.transitions.back()));
  }
  for (const std::size_t transition : std::span(batch.transitions).last(count)) {
    Replayed step = append(transition, shaping, batch);
    step.weight =
        static_cast<float>(std::pow(lowest / priorities_.at(transition), kWeightExponent));
    batch.steps.push(step);
  }
}

/// Appends its two observations. It spans n steps, or fewer if its episode or trajectory ends.
Replayed Replay::append(std::size_t transition, const RewardShaping& shaping,
                        ReplayBatch& batch) const {
  const Rollout::Form& form = options_.form;
  const std::size_t slot = transition / form.steps;
  const std::size_t first = transition % form.steps;
  const auto endings = std::span(endings_).subspan(slot * form.steps, form.steps);

  Replayed step{static_cast<std::uint32_t>(choices_[transition]), 0, 1};
  std::size_t end = first;
  Ending ending = Ending::none;
  while (ending == Ending::none && end < std::min(form.steps, first + options_.n_step)) {
    step.reward += step.discount * shaping(rewards_[slot * form.steps + end]);
    step.discount *= options_.gamma;
    ending = endings[end++];
  }
  const bool truncated = ending == Ending::truncated;
  if (ending != Ending::none && !truncated) step.discount = 0;

  const std::size_t stack = form.spaces.stack;
  const std::size_t size = form.spaces.frame_bytes();
  const auto* frames = static_cast<const std::byte*>(frames_.data()) + slot * trajectory_bytes_;
  const auto add_frame = [&](Sequences& to, const std::byte* frame) {
    to.places.push(batch.frames.size() / size);
    batch.frames.append({frame, size});
  };
  const auto add_frames = [&](Sequences& to, std::size_t at, std::size_t first_age) {
    for (std::size_t age = first_age; age < stack; ++age)
      add_frame(to, frames + frame_index(endings, stack, at, age) * size);
  };
  add_frames(batch.before, first, 0);
  add_frames(batch.after, truncated ? end - 1 : end, truncated ? 1 : 0);
  if (truncated) add_frame(batch.after, final_frames_.at(slot * form.steps + end - 1).data());
  return step;
}

void Replay::set_error(std::size_t transition, float error) {
  if (!std::isfinite(error)) return;  // The learner reports that.
  const double priority = std::pow(std::abs(error) + kLeastError, kPriorityExponent);
  highest_priority_ = std::max(highest_priority_, priority);
  priorities_.set(transition, priority);
}

}  // namespace drover::rl
