// What actors, learners and the coordinator say to one another. A *version* of the weights counts
// the updates behind it.
#pragma once

#include <cstdint>

#include "drover/core/clock.h"
#include "drover/optim/schedule.h"
#include "drover/ps/net/message.h"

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

/// The payload is a Rollout.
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

struct Release {
  static constexpr Kind kKind{Channel::learner, 6};
};

/// Since the actor's last one. The payload is the Episodes that have ended.
struct ActorReport {
  static constexpr Kind kKind{Channel::coordinator, 32};
  std::int64_t actor;
  bool resting;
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
/// used.
struct LearnerReport {
  static constexpr Kind kKind{Channel::coordinator, 34};

  struct Lesson {
    std::int64_t actor;
    std::int64_t steps;
    std::int64_t
        lag;  ///< Updates between the weights that played it and those that learnt from it.
    double policy_loss, baseline_loss, entropy;
  };

  std::int64_t learner;
  bool halted;
  Progress progress;
  std::int64_t updates;
  std::int64_t steps_dropped;
  std::int64_t queued;  ///< Rollouts that were left waiting as each update began.
  Seconds learning_seconds;
  Seconds transfer_seconds;  ///< Waiting for the other learners' gradients, or for the servers.
  Seconds starved_seconds;   ///< Waiting for rollouts.
};

}  // namespace drover::wire
