#pragma once

#include <cstddef>
#include <functional>
#include <set>

#include "drover/core/queue.h"

namespace drover::rl {

/// One learner's back-pressure. An actor plays a rollout only against a credit, which comes back
/// when the learner has used the rollout, so the credits bound the queue. Each actor has its own,
/// so a slow one holds back nobody else's.
///
/// Rollouts that wait grow stale to no purpose. So credits are withheld while the queue is long,
/// and handed out again when it runs dry; actors take turns at those that are out.
class Credits {
 public:
  /// `grant` sends an actor one credit.
  Credits(int actors, std::size_t each, std::function<void(int actor)> grant);

  /// Takes back the credit of a rollout that has been used.
  void give_back(int actor);
  /// Likewise, and keeps it until it is asked for.
  void withhold(int actor) { withheld_.push(actor); }
  /// Likewise, and hands it out again only after `recall`.
  void set_aside(int actor) { aside_.insert(actor); }
  void recall(int actor);
  /// Hands out one more, unless all are out.
  bool widen();
  /// Withholds the next one that comes back.
  void narrow() { narrowing_ = true; }

 private:
  std::function<void(int actor)> grant_;
  Queue<int> withheld_;
  std::multiset<int> aside_;
  bool narrowing_ = false;
};

}  // namespace drover::rl
