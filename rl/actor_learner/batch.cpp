#include "drover/rl/actor_learner/batch.h"

#include <algorithm>
#include <utility>

namespace drover::rl {

TrajectoryBatch::TrajectoryBatch(Device& device, Rollout::Form form, RewardShaping shaping)
    : frames(device, (form.trajectories * form.frames_each() + form.transitions()) *
                         form.spaces.frame_bytes()),
      observations(device, (form.transitions() + form.trajectories) * form.spaces.stack),
      actions(device, form.transitions() * form.spaces.action_size()),
      log_mus(device, form.transitions()),
      rewards(device, form.transitions()),
      endings(device, form.transitions()),
      final_observations(device, form.transitions() * form.spaces.stack),
      final_transitions(device, form.transitions()),
      form_(std::move(form)),
      shaping_(shaping) {}

void TrajectoryBatch::clear() {
  frames.clear();
  endings.clear();
  for (Staged<float>* array : {&actions, &log_mus, &rewards}) array->clear();
  for (Staged<std::uint32_t>* array : {&observations, &final_observations, &final_transitions})
    array->clear();
}

void TrajectoryBatch::upload(Lane& lane) const {
  lane.follow();
  const auto each = [&](const auto&... arrays) { (arrays.upload(lane), ...); };
  each(frames, observations, actions, log_mus, rewards, endings, final_observations,
       final_transitions);
  lane.lead();
}

void TrajectoryBatch::add(const Rollout& rollout, Range trajectories) {
  const Spaces& spaces = form_.spaces;
  const std::size_t steps = form_.steps;
  const auto part = [&](auto array, std::size_t each) {
    return array.subspan(trajectories.begin * each, trajectories.size() * each);
  };
  const auto append = [](auto values, auto& to) {
    std::ranges::copy(values, to.extend(values.size()).begin());
  };

  const auto chosen = part(rollout.actions, steps * spaces.action_size());
  const auto known = [&](float action) {
    return action >= 0 && action < static_cast<float>(spaces.choices);
  };
  if (spaces.discrete() && !std::ranges::all_of(chosen, known)) {
    throw Error("a rollout holds an action that does not exist");
  }

  const std::size_t first_transition = endings.size();
  const std::span<std::uint32_t> seen =
      observations.extend(trajectories.size() * (steps + 1) * spaces.stack);
  const std::uint32_t first_frame =
      add_frames(part(rollout.frames, form_.frames_each() * spaces.frame_bytes()));
  append(chosen, actions);
  append(part(rollout.log_mus, steps), log_mus);
  append(part(rollout.endings, steps), endings);
  std::ranges::transform(part(rollout.rewards, steps),
                         rewards.extend(trajectories.size() * steps).begin(), [&](float reward) {
                           return shaping_.scale *
                                  std::clamp(reward, -shaping_.clip, shaping_.clip);
                         });

  auto next = seen.begin();
  for (std::size_t i = 0; i < trajectories.size(); ++i) {
    const std::size_t start = first_frame + i * form_.frames_each();
    std::size_t episode_start = start;  // As in EnvRunner, its frame stands for those before it.
    for (std::size_t step = 0; step <= steps; ++step) {
      if (step > 0 && resets(rollout.endings[(trajectories.begin + i) * steps + step - 1])) {
        episode_start = start + step + spaces.stack - 1;
      }
      for (std::size_t age = 0; age < spaces.stack; ++age)
        *next++ = std::max(start + step + age, episode_start);
    }
  }

  if (rollout.finals() > rollout.endings.size())
    throw Error("a rollout holds more final frames than steps");
  for (std::size_t index = 0; index < rollout.finals(); ++index) {
    const Rollout::Final final = rollout.final_at(index);
    const std::size_t transition = final.transition - trajectories.begin * steps;
    if (transition >= trajectories.size() * steps) continue;
    const auto before =
        seen.subspan((transition + transition / steps) * spaces.stack, spaces.stack);
    append(before.subspan(1), final_observations);
    final_observations.extend(1)[0] = add_frames(final.frame);
    final_transitions.extend(1)[0] = first_transition + transition;
  }
}

/// Returns the place of the first.
std::uint32_t TrajectoryBatch::add_frames(std::span<const std::byte> more) {
  const std::size_t place = frames.size() / form_.spaces.frame_bytes();
  std::ranges::copy(more, frames.extend(more.size()).begin());
  return place;
}

}  // namespace drover::rl
