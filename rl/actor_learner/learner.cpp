#include "drover/rl/actor_learner/learner.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/ps/net/protocol.h"
#include "drover/ps/server/shard_keeping.h"

namespace drover::rl {
namespace {

/// How long a starved learner waits for what it has asked for, before it asks for more.
constexpr Seconds kTimeToWiden = 0.002;

}  // namespace

Learner::Learner(Node& node, Device& device, std::span<float> window,
                 std::unique_ptr<Collective> group, Options options)
    : node_(node),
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
      batch_(device, {options_.rollout.spaces, options_.batch, options_.rollout.steps},
             options_.rewards),
      objective_(device, batch_.form(), options_.architecture, options_.objective),
      buckets_(objective_.model(), options_.sharding.size()),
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
  while (credits_.widen()) {
  }
  stopwatch_.lap();
}

void Learner::train() {
  while (progress().steps < options_.last_step && gather() && agree()) {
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
  batch_.clear();
  in_batch_.clear();
  while (true) {
    while (receive(0)) {
    }
    if (halted_) return false;
    if (batch_.room() == 0) break;
    if (queue_.empty()) {
      receive(credits_.widen() ? node_.clock().now() + kTimeToWiden : kNever);
    } else {
      report_.starved_seconds += stopwatch_.lap();
      take_from_queue();
      report_.learning_seconds += stopwatch_.lap();
    }
  }
  report_.queued += static_cast<std::int64_t>(queue_.size());
  if (queue_.size() * options_.rollout.trajectories - used_ > options_.batch) credits_.narrow();
  return true;
}

void Learner::take_from_queue() {
  const auto played = queue_.front().as<wire::Played>();
  const std::int64_t lag = progress().steps - played.version;
  const bool fresh = lag <= options_.max_lag;
  const std::size_t left = options_.rollout.trajectories - used_;
  const Range taken{used_, used_ + (fresh ? std::min(left, batch_.room()) : left)};
  const auto steps = static_cast<std::int64_t>(taken.size() * options_.rollout.steps);
  if (fresh) {
    batch_.add({options_.rollout, queue_.front().payload.bytes()}, taken);
    in_batch_.push_back({played.actor, steps, lag});
  } else {
    report_.steps_dropped += steps;
  }

  used_ = taken.end % options_.rollout.trajectories;
  if (used_ > 0) return;
  queue_.pop();
  credits_.give_back(static_cast<int>(played.actor));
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
  batch_.upload(*lane_);
  objective_.differentiate(replica_.shard().weights(), batch_, replica_.gradient(),
                           buckets_.to(replica_));
  brake_.end_step();
  report_.learning_seconds += stopwatch_.lap();

  replica_.reduce();
  publisher_.wait();
  report_.transfer_seconds += stopwatch_.lap();

  replica_.apply(
      static_cast<std::int64_t>(options_.learner_ranks.size() * batch_.form().transitions()));
  lane_->follow();
  const std::span<const Losses<float>> losses = objective_.losses(*lane_);
  const std::int64_t& rejected_step = replica_.rejected_step(*lane_);
  publisher_.fetch(replica_.shard(), *lane_);
  lane_->finish();
  tally(losses);
  if (rejected_step > 0) {
    throw Error(fmt::format(
        "the gradient at step {} is not finite, and was not applied; lower --lr or --reward-scale",
        rejected_step));
  }
  publisher_.publish(progress());
  report_.learning_seconds += stopwatch_.lap();
}

void Learner::tally(std::span<const Losses<float>> losses) {
  ++report_.updates;
  auto next = losses.begin();
  for (wire::LearnerReport::Lesson lesson : in_batch_) {
    for (const auto end = next + lesson.steps / static_cast<std::int64_t>(options_.rollout.steps);
         next != end; ++next) {
      lesson.policy_loss += next->policy;
      lesson.baseline_loss += next->baseline;
      lesson.entropy += next->entropy;
    }
    lessons_.push_back(lesson);
  }
}

/// Takes one message, unless the deadline or the time to report comes first.
bool Learner::receive(Seconds deadline) {
  // Updates that the coordinator has not heard of are never saved, however long this wait lasts.
  const Seconds report_due = report_.updates > 0 ? last_report_ + options_.report_period : kNever;
  std::optional<Message> message = mailbox_.receive(std::min(deadline, report_due));
  if (!message && report_due < deadline) report();
  if (message) obey(std::move(*message));
  return message.has_value();
}

void Learner::obey(Message message) {
  Shard& shard = replica_.shard();
  if (message.is<wire::Played>()) {
    if (std::cmp_greater_equal(static_cast<std::uint64_t>(message.as<wire::Played>().actor),
                               options_.actor_ranks.size()))
      throw message.unexpected();
    queue_.push(std::move(message));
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
