#include "drover/rl/actor_learner/actor.h"

#include <algorithm>
#include <utility>

namespace drover::rl {

using NormaliseActor = wire::Normalise<Channel::actor>;

Actor::Actor(Node& node, Device& device, std::unique_ptr<Environments> environments,
             std::span<float> window, Options options)
    : node_(node),
      options_(std::move(options)),
      environments_(std::move(environments)),
      device_(device),
      weights_(device, window.first(options_.client.sharding.size())),
      client_(node, options_.client),
      gradient_(window.subspan(options_.client.sharding.size())),
      untold_(options_.setup.rollout.spaces),
      returns_(options_.setup.rollout.trajectories),
      brake_(node.clock(), options_.slowdowns),
      stopwatch_(node.clock()),
      on_failure_(node.stop_token(), [this] { node_.clock().ring(bell_); }),
      hosting_(node, Channel::actor, *this) {}

void Actor::handle(Message message) {
  if (const std::lock_guard lock(mutex_); message.is<wire::Credit>()) {
    credits_.push(message.source);
    decline_credits();
  } else if (message.is<wire::Play>()) {
    leave_ = message.as<wire::Play>().seconds;
  } else if (message.is<NormaliseActor>()) {
    normalisation_ = std::move(message);
    return;
  } else if (message.is<wire::Evaluate>()) {
    evaluation_due_ = true;
  } else {
    message.as<wire::Retire>();
    options_.retired.request_stop();
  }
  node_.clock().ring(bell_);
}

/// Evaluates meanwhile if it is asked to, and returns false once retired. There is no deadline: the
/// coordinator has one for the learners.
template <class Predicate>
bool Actor::wait_until(Predicate ready) {
  while (true) {
    bool evaluates = false;
    node_.clock().wait_until(bell_, kNever, [&] {
      throw_if_stopped(node_.stop_token());
      const std::lock_guard lock(mutex_);
      evaluates = std::exchange(evaluation_due_, false);
      return options_.retired.stop_requested() || evaluates || ready();
    });
    if (options_.retired.stop_requested()) return false;
    if (!evaluates) return true;
    evaluate();
  }
}

void Actor::run() {
  try {
    const Setup& setup = options_.setup;
    const Algorithm& algorithm = options_.algorithm;
    runner_ = std::make_unique<EnvRunner>(
        device_, *environments_,
        EnvRunner::Options{setup.policy, setup.rollout.trajectories, setup.seed, algorithm.greedy,
                           options_.epsilons});
    collector_ = algorithm.make_collector(device_, setup);
    if (algorithm.flow == Flow::gradients) {
      pusher_ = std::make_unique<Pusher>(device_, algorithm.make_trainer(device_, setup), weights_,
                                         gradient_);
    }
    brake_.start();
    std::optional<Seconds> leave;
    while (wait_until([&] { return leave = std::exchange(leave_, std::nullopt); })) {
      set_resting(false);
      play_for(*leave);
      set_resting(true);
    }
  } catch (const Error& error) {
    if (!options_.retired.stop_requested()) {
      node_.send(kCoordinatorRank, wire::Broken{options_.client.worker},
                 node_.transport().copy_of(error.what()));
    }
  }
  environments_.reset();  // A child process may take a moment to end.
  lone_environment_.reset();
}

void Actor::play_for(Seconds seconds) {
  stopwatch_.lap();
  const Seconds end = stopwatch_.now() + seconds;
  int learner = 0;
  const auto may_play = [&] {
    if (pusher_) return !options_.budget.reached(client_.progress());
    return !credits_.empty() && (learner = credits_.pop(), true);
  };
  for (bool first = true; wait_until(may_play); first = false) {
    report_.blocked_seconds += stopwatch_.lap();
    if (first || !pusher_) pull();  // A push brings the weights back.
    take_normalisation();
    report_.transfer_seconds += stopwatch_.lap();

    Payload played = collect();
    if (pusher_) {
      push(played);
    } else {
      report_.bytes_sent += std::ssize(played.bytes());
      node_.send(learner, wire::Played{options_.client.worker, client_.progress().steps},
                 std::move(played));
    }

    if (stopwatch_.now() >= end) return report(true);
    const bool last = pusher_ && options_.budget.reached(client_.progress());
    if (last || stopwatch_.now() - last_report_ >= options_.report_period) report(false);
  }
}

void Actor::set_resting(bool resting) {
  const std::lock_guard lock(mutex_);
  resting_ = resting;
  decline_credits();
  if (resting) return;
  for (const int learner : std::exchange(declined_, {}))
    node_.send(learner, wire::Called{options_.client.worker});
}

void Actor::decline_credits() {
  while (options_.declines && resting_ && !credits_.empty()) {
    declined_.insert(credits_.front());
    node_.send(credits_.pop(), wire::Declined{options_.client.worker});
  }
}

void Actor::pull() {
  client_.wait(client_.pull(weights_.host()));
  weights_.upload();
}

void Actor::take_normalisation() {
  std::unique_lock lock(mutex_);
  const std::optional<Message> message = std::exchange(normalisation_, std::nullopt);
  lock.unlock();
  if (!message) return;
  const std::span<const float> buffers = message->payload.as<float>();
  buffers_.assign(buffers.begin(), buffers.end());
  runner_->normalise(buffers_);
  if (pusher_)
    pusher_->trainer().normalise({buffers_, message->as<NormaliseActor>().reward_factor});
}

Payload Actor::collect() {
  Payload played = node_.transport().buffer(collector_->most_bytes());
  brake_.begin_step();
  played.shorten(collector_->collect(
      *runner_, [this](ConstFloats weights) { step(weights); }, weights_.on_device(),
      played.bytes()));
  brake_.end_step();
  report_.environment_seconds += stopwatch_.lap();

  if (untold_.outgrown(steps_told_, untold_.steps())) {
    node_.send(kCoordinatorRank, wire::Seen{}, node_.transport().copy_of(untold_.sums()));
    steps_told_ += untold_.steps();
    untold_.clear();
  }
  return played;
}

void Actor::step(ConstFloats weights) {
  throw_if_stopped(options_.retired.get_token());
  runner_->decide(weights);
  report_.inference_seconds += stopwatch_.lap();
  runner_->step();
  report_.steps += std::ssize(returns_);

  const Setup& setup = options_.setup;
  for (std::size_t i = 0; options_.keeps_statistics && i < returns_.size(); ++i) {
    returns_[i] = setup.settings.gamma * returns_[i] + setup.rewards.clipped(runner_->rewards()[i]);
    untold_.add(runner_->frame(i, setup.rollout.spaces.stack - 1), returns_[i]);
    if (runner_->endings()[i] != Ending::none) returns_[i] = 0;
  }
  report_.environment_seconds += stopwatch_.lap();
}

void Actor::push(const Payload& rollout) {
  wire::LearnerReport::Lesson& lesson =
      lessons_.emplace_back(pusher_->differentiate(rollout.bytes()));
  report_.inference_seconds += stopwatch_.lap();
  lesson.actor = options_.client.worker;
  lesson.lag = pusher_->push(client_, lesson.steps);
  report_.transfer_seconds += stopwatch_.lap();
}

/// One environment plays them in turn, so none is left half played for the next weights.
void Actor::evaluate() {
  report_.blocked_seconds += stopwatch_.lap();
  if (!evaluator_) {
    lone_environment_ = options_.make_lone_environment();
    evaluator_ = std::make_unique<EnvRunner>(device_, *lone_environment_,
                                             EnvRunner::Options{options_.setup.policy, 1, 0, true});
  }
  pull();
  take_normalisation();
  evaluator_->normalise(buffers_);
  std::vector<Episode> episodes;
  try {
    episodes = play_episodes(*evaluator_, options_.evaluation_episodes, [&] {
      throw_if_stopped(options_.retired.get_token());
      evaluator_->decide(weights_.on_device());
      evaluator_->step();
    });
    evaluator_->episodes().clear();
    lone_environment_->take_info();
  } catch (const InputError&) {  // A greedy policy may go round in circles, and yet be learning.
    evaluator_.reset();
  }
  node_.send(kCoordinatorRank, wire::Evaluated{client_.progress()},
             node_.transport().copy_of(std::span(episodes)));
  stopwatch_.lap();
}

void Actor::report(bool resting) {
  const Transport& transport = node_.transport();
  if (const std::string info = environments_->take_info(); !info.empty())
    node_.send(kCoordinatorRank, wire::Told{}, transport.copy_of(info));

  last_report_ = stopwatch_.now();
  const Traffic traffic = client_.take_traffic();
  report_.actor = options_.client.worker;
  report_.resting = resting;
  report_.bytes_sent += traffic.pushed;
  report_.bytes_pulled = traffic.pulled;
  node_.send(kCoordinatorRank, std::exchange(report_, {}),
             transport.copy_of(std::span(runner_->episodes())));
  runner_->episodes().clear();

  if (lessons_.empty()) return;
  node_.send(kCoordinatorRank,
             wire::LearnerReport{.progress = client_.progress(), .batches = std::ssize(lessons_)},
             transport.copy_of(std::span(lessons_)));
  lessons_.clear();
}

}  // namespace drover::rl
