#include "drover/rl/actor_learner/actor.h"

#include <algorithm>
#include <utility>

namespace drover::rl {

Actor::Actor(Node& node, Device& device, std::unique_ptr<Environments> environments,
             std::span<float> window, Options options)
    : node_(node),
      options_(std::move(options)),
      environments_(std::move(environments)),
      device_(device),
      weights_(device, window),
      client_(node, options_.client),
      brake_(node.clock(), options_.slowdowns),
      stopwatch_(node.clock()),
      on_failure_(node.stop_token(), [this] { node_.clock().ring(bell_); }),
      hosting_(node, Channel::actor, *this) {}

void Actor::handle(Message message) {
  if (const std::lock_guard lock(mutex_); message.is<wire::Credit>()) {
    credits_.push(message.source);
  } else if (message.is<wire::Play>()) {
    leave_ = message.as<wire::Play>().seconds;
  } else {
    message.as<wire::Retire>();
    options_.retired.request_stop();
  }
  node_.clock().ring(bell_);
}

/// Returns false once retired. There is no deadline: the coordinator has one for the learners.
template <class Predicate>
bool Actor::wait_until(Predicate ready) {
  node_.clock().wait_until(bell_, kNever, [&] {
    throw_if_stopped(node_.stop_token());
    const std::lock_guard lock(mutex_);
    return options_.retired.stop_requested() || ready();
  });
  return !options_.retired.stop_requested();
}

void Actor::run() {
  try {
    EnvRunner runner(device_, *environments_, options_.runner);
    brake_.start();
    std::optional<Seconds> leave;
    while (wait_until([&] { return leave = std::exchange(leave_, std::nullopt); })) {
      play_for(runner, *leave);
    }
  } catch (const Error& error) {
    if (!options_.retired.stop_requested()) {
      node_.send(kCoordinatorRank, wire::Broken{options_.client.worker},
                 node_.transport().copy_of(error.what()));
    }
  }
  environments_.reset();  // A child process may take a moment to end.
}

void Actor::play_for(EnvRunner& runner, Seconds seconds) {
  stopwatch_.lap();
  const Seconds end = stopwatch_.now() + seconds;
  int learner = 0;
  const auto take_credit = [&] { return !credits_.empty() && (learner = credits_.pop(), true); };
  while (wait_until(take_credit)) {
    report_.blocked_seconds += stopwatch_.lap();
    client_.wait(client_.pull(weights_.host()));
    weights_.upload();
    report_.transfer_seconds += stopwatch_.lap();

    Payload rollout = unroll(runner);
    report_.steps += static_cast<std::int64_t>(options_.form.transitions());
    report_.bytes_sent += std::ssize(rollout.bytes());
    node_.send(learner, wire::Played{options_.client.worker, client_.progress().steps},
               std::move(rollout));

    if (stopwatch_.now() >= end) return report(runner, true);
    if (stopwatch_.now() - last_report_ >= options_.report_period) report(runner, false);
  }
}

Payload Actor::unroll(EnvRunner& runner) {
  const Rollout::Form& form = options_.form;
  const std::size_t stack = form.spaces.stack;
  const std::size_t action_size = form.spaces.action_size();
  Payload payload = node_.transport().buffer(form.bytes(form.transitions()));
  const Rollout rollout(form, payload.bytes());
  const auto keep_frame = [&](std::size_t trajectory, std::size_t index, std::size_t place) {
    std::ranges::copy(
        runner.frame(trajectory, index),
        &rollout.frames[(trajectory * form.frames_each() + place) * form.spaces.frame_bytes()]);
  };
  for (std::size_t i = 0; i < form.trajectories * stack; ++i)
    keep_frame(i / stack, i % stack, i % stack);

  std::size_t finals = 0;
  brake_.begin_step();
  for (std::size_t step = 0; step < form.steps; ++step) {
    throw_if_stopped(options_.retired.get_token());
    runner.decide(weights_.on_device());
    report_.inference_seconds += stopwatch_.lap();

    runner.step();
    for (std::size_t i = 0; i < form.trajectories; ++i) {
      const auto transition = static_cast<std::uint32_t>(i * form.steps + step);
      std::copy_n(&runner.actions()[i * action_size], action_size,
                  &rollout.actions[transition * action_size]);
      rollout.log_mus[transition] = runner.log_probabilities()[i];
      rollout.rewards[transition] = runner.rewards()[i];
      rollout.endings[transition] = runner.endings()[i];
      keep_frame(i, stack - 1, stack + step);
      if (runner.endings()[i] == Ending::truncated)
        rollout.set_final(finals++, {transition, runner.final_frame(i)});
    }
    if (step + 1 == form.steps) brake_.end_step();
    report_.environment_seconds += stopwatch_.lap();
  }
  payload.shorten(form.bytes(finals));
  return payload;
}

void Actor::report(EnvRunner& runner, bool resting) {
  last_report_ = stopwatch_.now();
  report_.actor = options_.client.worker;
  report_.resting = resting;
  report_.bytes_pulled = client_.take_traffic().pulled;
  node_.send(kCoordinatorRank, std::exchange(report_, {}),
             node_.transport().copy_of(std::span(runner.episodes())));
  runner.episodes().clear();
}

}  // namespace drover::rl
