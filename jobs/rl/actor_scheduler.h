#pragma once

#include <memory>
#include <span>
#include <vector>

#include "drover/jobs/lifecycle/participant_pool.h"
#include "drover/jobs/rl/rl_logger.h"
#include "drover/workers/select/utility.h"

namespace drover {

/// Says which actors play. With a selector, a few do at a time, and each that ends its turn is
/// replaced. An actor's utility is the size of the errors in the values of what it played, and its
/// duration is the time that it takes for a rollout.
class ActorScheduler {
 public:
  /// `state` is the selector's, from a checkpoint.
  ActorScheduler(Node& node, const RlPlan& plan, RlLogger& logger, const SelectorState& state);

  void begin();
  void note(const wire::ActorReport& report);
  void note(std::span<const RlLogger::Lesson> lessons);
  /// Gives away the places of those whose turns are taking far longer than usual.
  void replace_the_late();
  void lose(int actor);
  bool rests(int actor) const { return pool_ && records_[actor].state == Record::State::resting; }
  void save(Manifest& manifest) const;

 private:
  struct Record {
    enum class State : std::uint8_t { resting, playing, late, lost } state = State::resting;
    std::int64_t round = 0;
    Seconds called = 0;
    std::int64_t steps = 0;  // These two are of its turn.
    Seconds seconds = 0;
    SquaredLosses errors;  // Since its turn before.
  };

  void call_one();

  Node& node_;
  const RlPlan& plan_;
  std::optional<ParticipantPool> pool_;  // Unless every actor plays all the time.
  std::vector<Record> records_;
  SquaredLosses latest_errors_;  // Anyone's.
  int vacancies_ = 0;            // Places for which nobody was free.
  Seconds usual_turn_ = 0;
  Seconds next_look_ = 0;
};

}  // namespace drover
