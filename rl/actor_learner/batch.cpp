#include "drover/rl/actor_learner/batch.h"

#include <utility>

namespace drover::rl {

Sequences::Sequences(Device& device, const Rollout::Form& form, std::size_t capacity,
                     std::size_t length)
    : places(device, capacity * length * form.spaces.stack),
      restarts(device, form.state_size > 0 ? capacity * length : 0),
      states(device, capacity * form.state_size),
      length_(length),
      stack_(form.spaces.stack),
      state_size_(form.state_size) {}

void Sequences::add(const Sequences& others, std::size_t row) {
  places.append(others.places.host().subspan(row * stack_, length_ * stack_));
  if (state_size_ == 0) return;
  restarts.append(others.restarts.host().subspan(row, length_));
  states.append(others.states.host().subspan(row / others.length_ * state_size_, state_size_));
}

void Sequences::clear() {
  places.clear();
  restarts.clear();
  states.clear();
}

void Sequences::upload(Lane& lane) const {
  places.upload(lane);
  restarts.upload(lane);
  states.upload(lane);
}

Observed Sequences::part(const Staged<std::byte>& frames, Range sequences) const {
  const std::size_t each = length_ * stack_;
  Observed observed{frames.on_device(),
                    places.on_device().subspan(sequences.begin * each, sequences.size() * each)};
  if (state_size_ == 0) return observed;
  observed.recurrence = {length_, restarts.on_device().address() + sequences.begin * length_,
                         states.on_device().address() + sequences.begin * state_size_, nullptr,
                         state_size_};
  return observed;
}

TrajectoryBatch::TrajectoryBatch(Device& device, Rollout::Form form)
    : frames(device, (form.trajectories * form.frames_each() + form.transitions()) *
                         form.spaces.frame_bytes()),
      observations(device, form, form.trajectories, form.steps + 1),
      actions(device, form.transitions() * form.spaces.action_size()),
      log_mus(device, form.transitions()),
      rewards(device, form.transitions()),
      endings(device, form.transitions()),
      final_observations(device, form, form.transitions(), 1),
      final_transitions(device, form.transitions()),
      form_(std::move(form)) {}

void TrajectoryBatch::clear() {
  const auto each = [](auto&... arrays) { (arrays.clear(), ...); };
  each(frames, observations, actions, log_mus, rewards, endings, final_observations,
       final_transitions);
}

void TrajectoryBatch::upload(Lane& lane) const {
  upload_all(lane, frames, observations, actions, log_mus, rewards, endings, final_observations,
             final_transitions);
}

void TrajectoryBatch::add(const Rollout& rollout, Range trajectories,
                          const RewardShaping& shaping) {
  const std::size_t stack = form_.spaces.stack;
  const std::size_t steps = form_.steps;
  const auto part = [&](auto array, std::size_t each) {
    return array.subspan(trajectories.begin * each, trajectories.size() * each);
  };
  rollout.check(trajectories);

  const std::size_t first_transition = endings.size();
  const std::uint32_t first_frame =
      add_frames(part(rollout.frames, form_.frames_each() * form_.spaces.frame_bytes()));
  actions.append(part(rollout.actions, steps * form_.spaces.action_size()));
  log_mus.append(part(rollout.log_mus, steps));
  endings.append(part(rollout.endings, steps));
  observations.states.append(part(rollout.states, form_.state_size));
  std::ranges::transform(part(rollout.rewards, steps),
                         rewards.extend(trajectories.size() * steps).begin(), shaping);

  const std::span<std::uint32_t> seen =
      observations.places.extend(trajectories.size() * (steps + 1) * stack);
  auto next = seen.begin();
  for (std::size_t i = 0; i < trajectories.size(); ++i) {
    const std::span<const Ending> ends = rollout.endings.subspan((trajectories.begin + i) * steps);
    for (std::size_t step = 0; step <= steps; ++step) {
      if (form_.state_size > 0)
        observations.restarts.push(step > 0 && resets(ends[step - 1]) ? 1 : 0);
      for (std::size_t age = 0; age < stack; ++age)
        *next++ = first_frame + i * form_.frames_each() + frame_index(ends, stack, step, age);
    }
  }

  for (std::size_t index = 0; index < rollout.finals(); ++index) {
    const Rollout::Final final = rollout.final_at(index);
    const std::size_t transition = final.transition - trajectories.begin * steps;
    if (transition >= trajectories.size() * steps) continue;
    final_observations.places.append(
        seen.subspan((transition + transition / steps) * stack + 1, stack - 1));
    final_observations.places.push(add_frames(final.frame));
    std::ranges::copy(
        final.state,
        std::as_writable_bytes(final_observations.states.extend(form_.state_size)).begin());
    final_transitions.push(first_transition + transition);
  }
}

/// Returns the place of the first.
std::uint32_t TrajectoryBatch::add_frames(std::span<const std::byte> more) {
  const std::size_t place = frames.size() / form_.spaces.frame_bytes();
  frames.append(more);
  return place;
}

}  // namespace drover::rl
