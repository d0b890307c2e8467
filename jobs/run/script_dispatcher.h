#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/lifecycle/participant_pool.h"
#include "drover/jobs/lifecycle/slots.h"
#include "drover/jobs/run/batch_queue.h"
#include "drover/jobs/run/run_logger.h"
#include "drover/optim/step_balancer.h"
#include "drover/ps/net/node.h"
#include "drover/workers/external/buffer_set.h"
#include "drover/workers/external/protocol.h"

namespace drover {

/// Answers the scripts' requests. A script drives its own loop, so nothing can be granted ahead:
/// each push waits for leave. That also makes a round of whoever is there, and a pause immediate.
///
/// A group has a *turn* from when it is given weights to train on, until its push is admitted.
class ScriptDispatcher {
 public:
  ScriptDispatcher(Node& node, const RunPlan& plan, const StartingPoint& start, RunLogger& logger);

  void take(const wire::Loader& loader);
  void take(const wire::Request& request, Payload buffer_changes);
  void take(const wire::Report& report);
  /// Its script has ended for good.
  void retire(int group);

  /// While it is paused no push is admitted. Once it has settled, every shard has all that were.
  void set_paused(bool paused);
  bool settled() const { return in_flight_ == 0; }
  bool all_have_left() const { return settled() && std::ssize(left_) == plan_.groups.size(); }
  /// Gives those that have left the final weights. No push is admitted after that.
  void finish();

  Progress progress() const { return progress_; }
  /// Of the run, if its length is known.
  std::optional<double> fraction_done() const;
  BufferSet& buffers() { return buffers_; }
  /// Whether its script is waiting for an answer.
  bool is_asking(int group) const { return groups_[group].asking; }
  void save(Manifest& manifest) const;

 private:
  struct Group {
    wire::Request request{};  // Its latest.
    Payload buffer_changes;
    wire::Loader loader{};
    bool asking = false;         // That request has not had its last Order.
    bool absent = false;         // Others may take its batches.
    bool rejoins = false;        // It had a turn when it came to rest.
    std::int64_t begun_at = 0;   // The first batch of its furthest loader,
    std::int64_t rested_at = 0;  // and the end of the furthest that it has come to the end of.
    std::int64_t clock = 0;      // Its pushes, for ssp. Endless while it is absent.
    std::optional<std::size_t> slot;
    std::optional<Selected> selected;
  };

  bool stopping() const {
    return finished_ || progress_.steps >= plan_.config.steps.value_or(kEndless);
  }
  /// Whether a push's reply can carry the weights for the next turn.
  bool turns_follow_at_once() const { return !pool_ && plan_.config.consistency.sync != Sync::ssp; }

  void begin(int group);
  void step_out(int number);
  void advance();
  void give_turns();
  void give_turns_to_all();
  void give_turn(int group, wire::Order order);
  void end_turn(int number, bool counted);
  void close_round();
  void admit(std::vector<int> groups);
  void discard(int group);
  void wake_resting();
  std::int64_t least(std::int64_t Group::*field) const;
  std::vector<std::int64_t> claim(int number);
  void answer(int group, wire::Order order);

  static constexpr std::int64_t kEndless = std::int64_t{1} << 62U;

  Node& node_;
  const RunPlan& plan_;
  RunLogger& logger_;
  std::vector<Group> groups_;
  BatchQueue batches_;
  std::map<std::int64_t, wire::Loader> loaders_;  // By their first batch.
  BufferSet buffers_;
  std::optional<ParticipantPool> pool_;
  Slots slots_;
  StepBalancer balancer_;

  // Each group that is training is in one of these three, or has a push in flight.
  std::deque<int> waiting_;  // For a turn.
  std::set<int> computing_;
  std::deque<int> ready_;  // To push, in the order that they asked.
  int in_flight_ = 0;
  std::set<int> resting_;
  std::set<int> left_;

  Progress progress_;
  double schedule_steps_;
  double round_utility_ = 0;  // The mean of the last round's.
  bool paused_ = false;
  bool finished_ = false;
};

}  // namespace drover
