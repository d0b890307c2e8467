// What actors, learners and the coordinator say to one another. A *version* of the weights counts
// the updates behind it.
#pragma once

#include <cstdint>
#include <optional>

#include "drover/core/clock.h"
#include "drover/optim/schedule.h"
#include "drover/ps/net/message.h"
#include "drover/rl/actor_learner/losses.h"

namespace drover::wire {

/// Lets an actor play for so long, and at least one rollout. Its report then says that it rests.
struct Play {
  static constexpr Kind kKind{Channel::actor, 0};
  Seconds seconds = kNever;
};

/// Lets an actor send one rollout to the learner that sent this.
struct Credit {
  static constexpr Kind kKind{Channel::actor, 1};
};

/// Ends an actor, whatever it is doing.
struct Retire {
  static constexpr Kind kKind{Channel::actor, 2};
};

/// Has an actor play some episodes greedily. Answered with Evaluated.
struct Evaluate {
  static constexpr Kind kKind{Channel::actor, 3};
};

/// To actors and learners. The payload is the model's buffers.
template <Channel To>
struct Normalise {
  static constexpr Kind kKind{To, 7};
  std::optional<float> reward_factor;
};

/// The payload is what the actor's Collector made.
struct Played {
  static constexpr Kind kKind{Channel::learner, 0};
  std::int64_t actor;
  std::int64_t version;
};

/// A learner's first order. The payload is as for Load, and it is answered with Loaded once the
/// learner has published.
struct Begin {
  static constexpr Kind kKind{Channel::learner, 1};
  Progress progress;
};

/// To the first learner, from another that has a full batch.
struct Ready {
  static constexpr Kind kKind{Channel::learner, 2};
};

/// From the first learner, once all are ready. So none enters a sum that another might not.
struct Go {
  static constexpr Kind kKind{Channel::learner, 3};
};

/// To the first learner, and from it to the others: make no more updates. Each sends a last report.
struct Halt {
  static constexpr Kind kKind{Channel::learner, 4};
};

/// Answered with a report and then Saved, between two updates.
struct Snapshot {
  static constexpr Kind kKind{Channel::learner, 5};
};

/// From an actor that rests, in place of a rollout. The learner keeps that credit until Called.
struct Declined {
  static constexpr Kind kKind{Channel::learner, 8};
  std::int64_t actor;
};

struct Called {
  static constexpr Kind kKind{Channel::learner, 9};
  std::int64_t actor;
};

struct Release {
  static constexpr Kind kKind{Channel::learner, 6};
};

/// Since the actor's last one. The payload is the Episodes that have ended.
struct ActorReport {
  static constexpr Kind kKind{Channel::coordinator, 32};
  std::int64_t actor;
  Boolean resting;
  std::int64_t steps;
  Seconds environment_seconds;
  Seconds inference_seconds;
  Seconds transfer_seconds;  ///< Waiting for weights.
  Seconds blocked_seconds;   ///< Waiting for credit.
  std::int64_t bytes_sent;
  std::int64_t bytes_pulled;
};

/// An actor's environment has failed. The payload is the error's text.
struct Broken {
  static constexpr Kind kKind{Channel::coordinator, 33};
  std::int64_t actor;
};

/// Sums since the learner's last one. The payload is a Lesson for each part of a rollout that it
/// used. Where there is no learner, each actor sends these as the first.
struct LearnerReport {
  static constexpr Kind kKind{Channel::coordinator, 34};

  struct Lesson {
    std::int64_t actor;
    std::int64_t steps;
    std::int64_t
        lag;  ///< Batches between the weights that played it and those that learnt from it.
    double policy_loss, baseline_loss, entropy;

    void add(const rl::Losses<float>& losses) {
      policy_loss += losses.policy;
      baseline_loss += losses.baseline;
      entropy += losses.entropy;
    }
  };

  std::int64_t learner;
  Boolean halted;
  Progress progress;
  std::int64_t batches;
  std::int64_t steps_dropped;
  std::int64_t queued;  ///< Rollouts that were left waiting as each batch began.
  Seconds learning_seconds;
  Seconds transfer_seconds;  ///< Waiting for the other learners' gradients, or for the servers.
  Seconds starved_seconds;   ///< Waiting for rollouts.
};

/// What an actor has seen since it last said. The payload is Statistics::sums.
struct Seen {
  static constexpr Kind kKind{Channel::coordinator, 35};
};

/// The payload is that of Environments::take_info.
struct Told {
  static constexpr Kind kKind{Channel::coordinator, 36};
};

/// The payload is the Episodes, or none if one would not end.
struct Evaluated {
  static constexpr Kind kKind{Channel::coordinator, 37};
  Progress progress;  ///< Of the weights that played them.
};

}  // namespace drover::wire
