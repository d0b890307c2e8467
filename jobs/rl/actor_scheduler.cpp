#include "drover/jobs/rl/actor_scheduler.h"

#include <cmath>
#include <utility>

namespace drover {

ActorScheduler::ActorScheduler(Node& node, const ImpalaPlan& plan, RlLogger& logger,
                               const SelectorState& state)
    : node_(node), plan_(plan), logger_(logger), records_(plan.actors()) {
  if (!plan.participation) return;
  const std::vector<ClientPrior> priors(
      plan.actors(), {.utility = static_cast<double>(plan.rollout.transitions())});
  selector_ = make_selector(priors, plan.participation->selector);
  if (state.contains("utility") && state.at("utility").size() == priors.size())
    selector_->restore(state);
}

void ActorScheduler::begin() {
  if (!plan_.participation) {
    for (const int rank : plan_.placement.actors) node_.send(rank, wire::Play{});
    return;
  }
  for (std::size_t i = 0; i < plan_.participation->participants; ++i) call_one();
}

void ActorScheduler::call_one() {
  std::vector<ClientId> available;
  for (ClientId actor = 0; actor < plan_.actors(); ++actor) {
    if (records_[actor].state == Record::State::resting) available.push_back(actor);
  }
  if (available.empty()) return;
  const ClientId actor = selector_->select(available, 1).front();
  records_[actor] = {Record::State::playing, selector_->round(), node_.clock().now(), 0, 0,
                     records_[actor].errors};
  node_.send(plan_.placement.actors[actor], wire::Play{plan_.report_period});
}

void ActorScheduler::note(const wire::ActorReport& report) {
  Record& record = records_.at(report.actor);
  record.steps += report.steps;
  record.seconds += report.environment_seconds + report.inference_seconds + report.transfer_seconds;
  if (!report.resting || !selector_) return;

  // The learners may not have come to its rollouts yet, and that is not its fault.
  const auto steps = static_cast<std::int64_t>(plan_.rollout.transitions());
  const SquaredLosses errors = std::exchange(record.errors, {});
  const double utility =
      Workload{1, steps}.utility(steps, errors.count > 0 ? errors : latest_errors_);
  const Seconds duration =
      record.seconds * static_cast<double>(steps) / static_cast<double>(record.steps);
  const auto actor = static_cast<int>(report.actor);
  selector_->observe({actor, utility, duration, record.round});
  logger_.note(Selected{record.round, actor, actor, utility, duration, true, selector_->pace()});
  if (std::exchange(record.state, Record::State::resting) == Record::State::late) return;
  const Seconds turn = node_.clock().now() - record.called;
  usual_turn_ = usual_turn_ > 0 ? std::lerp(usual_turn_, turn, 0.1) : turn;
  call_one();
}

void ActorScheduler::replace_the_late() {
  constexpr Seconds kFirstPatience = 2;
  const Seconds now = node_.clock().now();
  if (!selector_ || now < next_look_) return;
  next_look_ = now + plan_.report_period;
  for (Record& record : records_) {
    if (record.state != Record::State::playing ||
        now - record.called < (usual_turn_ > 0 ? 4 * usual_turn_ : kFirstPatience))
      continue;
    record.state = Record::State::late;
    call_one();
  }
}

void ActorScheduler::note(std::span<const RlLogger::Lesson> lessons) {
  for (const RlLogger::Lesson& lesson : lessons) {
    if (!std::isfinite(lesson.baseline_loss)) continue;
    latest_errors_ = {2 * lesson.baseline_loss, lesson.steps};
    SquaredLosses& errors = records_.at(lesson.actor).errors;
    errors = {errors.sum + latest_errors_.sum, errors.count + latest_errors_.count};
  }
}

void ActorScheduler::lose(int actor) {
  if (std::exchange(records_[actor].state, Record::State::lost) == Record::State::playing)
    call_one();
}

void ActorScheduler::save(Manifest& manifest) const {
  if (selector_) store_selector_state(*selector_, manifest.control);
}

}  // namespace drover
