#include "drover/rl/actor_learner/learner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/ps/net/protocol.h"
#include "drover/ps/server/shard_keeping.h"

namespace drover::rl {
namespace {

/// How long a starved learner waits for what it has asked for, before it asks for more.
constexpr Seconds kTimeToWiden = 0.002;
/// An on-policy rollout that is asked for twice is played in vain, so that takes more than jitter.
constexpr Seconds kLeastOverdue = 0.1;

using NormaliseLearner = wire::Normalise<Channel::learner>;

}  // namespace

Learner::Learner(Node& node, Device& device, std::span<float> window,
                 std::unique_ptr<Collective> group, Options options)
    : node_(node),
      device_(device),
      options_(std::move(options)),
      mailbox_(node, Channel::learner),
      publisher_(node, window.last(options_.sharding.size()),
                 {options_.sharding, options_.number,
                  static_cast<int>(options_.learner_ranks.size()), options_.patience}),
      credits_(static_cast<int>(options_.actor_ranks.size()), options_.credits,
               [this](int actor) { node_.send(options_.actor_ranks[actor], wire::Credit{}); }),
      brake_(node.clock(), options_.slowdown > 1 ? std::vector{Slowdown{0, options_.slowdown}}
                                                 : std::vector<Slowdown>()),
      stopwatch_(node.clock()),
      lane_(device.lane()),
      updates_per_batch_(
          static_cast<std::int64_t>(options_.algorithm.cost(options_.setup).updates)),
      trainer_(options_.algorithm.make_trainer(device, options_.setup)),
      buckets_(Model(options_.setup.policy), options_.sharding.size()),
      replica_(device, window.first(options_.sharding.size()), options_.learning,
               std::move(group)) {}

// Its waits have no deadlines: the coordinator has one for the next update, and knows who is late.
void Learner::run() {
  begin();
  train();
  while (!released_) receive(kNever);
}

void Learner::begin() {
  while (!begun_) receive(kNever);
  lane_->follow();
  publisher_.fetch(replica_.shard(), *lane_);
  lane_->finish();
  publisher_.publish(progress());
  publisher_.wait();
  node_.send(kCoordinatorRank, wire::Loaded{options_.number});
  while (!on_policy() && credits_.widen()) {
  }
  agree();  // So that a learner that starts early takes no rollouts ahead of the others' first.
  stopwatch_.lap();
}

void Learner::train() {
  while (!options_.budget.reached(progress()) && gather() && agree()) {
    report_.starved_seconds += stopwatch_.lap();
    learn();
    if (stopwatch_.now() - last_report_ >= options_.report_period) report();
  }
  if (leads()) tell_others(wire::Halt{});
  publisher_.wait();
  report_.halted = true;
  report();
}

/// Fills the batch, unless it is halted first.
bool Learner::gather() {
  in_batch_.clear();
  if (on_policy()) {
    publisher_.wait();
    if (!agree()) return false;  // Until all have published, an actor would pull old weights.
    report_.transfer_seconds += stopwatch_.lap();
    overdue_ = 0;
  }
  const Seconds began = stopwatch_.now();
  while (true) {
    while (receive(0)) {
    }
    if (halted_) return false;
    if (trainer_->room() == 0) break;
    if (queue_.empty()) {
      wait_for_rollouts();
    } else {
      report_.starved_seconds += stopwatch_.lap();
      const std::size_t half = options_.setup.batch / 2;
      const bool early = trainer_->room() > half;
      take_from_queue();
      if (early && trainer_->room() <= half)
        usual_wait_ = std::lerp(usual_wait_, stopwatch_.now() - began, 0.25);
      report_.learning_seconds += stopwatch_.lap();
    }
  }

  report_.queued += static_cast<std::int64_t>(queue_.size());
  if (queue_.size() * options_.setup.rollout.trajectories - used_ > options_.setup.batch)
    credits_.narrow();
  return true;
}

void Learner::wait_for_rollouts() {
  const Seconds now = node_.clock().now();
  if (!on_policy()) {
    receive(credits_.widen() ? now + kTimeToWiden : kNever);
    return;
  }
  // Just enough are asked for to fill the batch. If they are late, others are asked in their place.
  if (now >= overdue_) {
    awaited_ = 0;
    overdue_ = now + std::max(kLeastOverdue, 4 * usual_wait_);
  }
  const std::size_t wanted = ceil_div(trainer_->room(), options_.setup.rollout.trajectories);
  while (awaited_ < wanted && credits_.widen()) ++awaited_;
  receive(awaited_ > 0 ? overdue_ : kNever);
}

void Learner::take_from_queue() {
  const auto played = queue_.front().as<wire::Played>();
  const std::int64_t lag = ceil_div(progress().steps - played.version, updates_per_batch_);
  const bool fresh = lag <= options_.max_lag;
  const Rollout::Form& form = options_.setup.rollout;
  const std::size_t left = form.trajectories - used_;
  const Range taken{used_, used_ + (fresh ? std::min(left, trainer_->room()) : left)};
  if (fresh) {
    const std::int64_t steps = trainer_->add(queue_.front().payload.bytes(), taken);
    in_batch_.push_back({{played.actor, steps, lag}, taken.size()});
  } else {
    report_.steps_dropped += static_cast<std::int64_t>(taken.size() * form.steps);
  }

  used_ = taken.end % form.trajectories;
  if (used_ > 0) return;
  queue_.pop();
  const auto actor = static_cast<int>(played.actor);
  if (lag == 0 && awaited_ > 0) --awaited_;
  on_policy() ? credits_.withhold(actor) : credits_.give_back(actor);
}

/// Waits until every learner has a batch. So a wait for slow environments is never spent inside a
/// collective, which would time out, and which a halt could not end.
bool Learner::agree() {
  if (!leads()) {
    node_.send(options_.learner_ranks.front(), wire::Ready{});
    while (!go_ && !halted_) receive(kNever);
    return std::exchange(go_, false);
  }
  while (ready_ + 1 < options_.learner_ranks.size() && !halted_) receive(kNever);
  if (halted_) return false;
  ready_ = 0;
  tell_others(wire::Go{});
  return true;
}

/// A GPU is waited for once, at the end, so the time of a sum over NCCL counts as learning.
void Learner::learn() {
  brake_.begin_step();
  trainer_->learn(*this, *lane_);
  brake_.end_step();
  Progress made = progress();  // Its samples count only now, so that a batch has one step size.
  for (const Part& part : in_batch_) made.samples += options_.setup.learners * part.lesson.steps;
  replica_.shard().set_progress(made);
  report_.learning_seconds += stopwatch_.lap();

  publisher_.wait();
  report_.transfer_seconds += stopwatch_.lap();

  lane_->follow();
  const std::int64_t& rejected_step = replica_.rejected_step(*lane_);
  publisher_.fetch(replica_.shard(), *lane_);
  lane_->finish();
  tally(trainer_->conclude());
  if (rejected_step > 0) {
    throw Error(fmt::format(
        "the gradient at step {} is not finite, and was not applied; lower --lr or --reward-scale",
        rejected_step));
  }
  publisher_.publish(progress());
  report_.learning_seconds += stopwatch_.lap();
}

void Learner::update(const std::function<void(Floats, const Sequential::Finished&)>& write) {
  write(replica_.gradient(), buckets_.to(replica_));
  report_.learning_seconds += stopwatch_.lap();
  replica_.reduce();
  report_.transfer_seconds += stopwatch_.lap();
  replica_.apply(0);
  device_.submit();
}

void Learner::tally(std::span<const Losses<float>> losses) {
  ++report_.batches;
  for (Part& part : in_batch_) {
    for (const Losses<float>& each : losses.first(part.trajectories)) part.lesson.add(each);
    losses = losses.subspan(part.trajectories);
    lessons_.push_back(part.lesson);
  }
}

/// Takes one message, unless the deadline or the time to report comes first.
bool Learner::receive(Seconds deadline) {
  // Updates that the coordinator has not heard of are never saved, however long this wait lasts.
  const Seconds report_due = report_.batches > 0 ? last_report_ + options_.report_period : kNever;
  std::optional<Message> message = mailbox_.receive(std::min(deadline, report_due));
  if (!message && report_due < deadline) report();
  if (message) obey(std::move(*message));
  return message.has_value();
}

void Learner::obey(Message message) {
  Shard& shard = replica_.shard();
  if (message.is<wire::Played>()) {
    known_actor(message.as<wire::Played>().actor);
    queue_.push(std::move(message));
  } else if (message.is<wire::Declined>()) {
    credits_.set_aside(known_actor(message.as<wire::Declined>().actor));
    if (awaited_ > 0) --awaited_;
  } else if (message.is<wire::Called>()) {
    credits_.recall(known_actor(message.as<wire::Called>().actor));
  } else if (message.is<NormaliseLearner>()) {
    trainer_->normalise(
        {message.payload.as<float>(), message.as<NormaliseLearner>().reward_factor});
  } else if (message.is<wire::Ready>()) {
    ++ready_;
  } else if (message.is<wire::Go>()) {
    go_ = true;
  } else if (message.is<wire::Halt>()) {
    halted_ = true;
  } else if (message.is<wire::Begin>()) {
    shard.load(message.payload.as<float>(shard.image_size()), message.as<wire::Begin>().progress);
    begun_ = true;
  } else if (message.is<wire::Snapshot>()) {
    report();
    send_image(node_, shard, 0, message.source);
  } else {
    message.as<wire::Release>();
    released_ = true;
  }
}

int Learner::known_actor(std::int64_t number) const {
  if (number >= 0 && number < std::ssize(options_.actor_ranks)) return static_cast<int>(number);
  throw Error("a message names no actor; check that every rank runs the same drover");
}

template <class Order>
void Learner::tell_others(const Order& order) {
  for (const int rank : std::span(options_.learner_ranks).subspan(1)) node_.send(rank, order);
}

void Learner::report() {
  last_report_ = stopwatch_.now();
  report_.learner = options_.number;
  report_.progress = progress();
  node_.send(kCoordinatorRank, std::exchange(report_, {}),
             node_.transport().copy_of(std::span(lessons_)));
  lessons_.clear();
}

}  // namespace drover::rl
