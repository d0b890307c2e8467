#include "drover/jobs/rl/actor_scheduler.h"

#include <cmath>
#include <utility>

namespace drover {

ActorScheduler::ActorScheduler(Node& node, const RlPlan& plan, RlLogger& logger,
                               const SelectorState& state)
    : node_(node), plan_(plan), records_(plan.actors()) {
  if (!plan.participation) return;
  const std::vector<ClientPrior> priors(
      plan.actors(), {.utility = static_cast<double>(plan.setup.rollout.transitions())});
  pool_.emplace(priors, plan.participation->selector, state, logger);
}

void ActorScheduler::begin() {
  if (!plan_.participation) {
    for (const int rank : plan_.placement.actors) node_.send(rank, wire::Play{});
    return;
  }
  for (std::size_t i = 0; i < plan_.participation->participants; ++i) call_one();
}

void ActorScheduler::call_one() {
  ParticipantPool& pool = pool_.value();
  const std::vector<ClientId> chosen = pool.choose(1);
  if (chosen.empty()) {
    ++vacancies_;
    return;
  }
  const ClientId actor = chosen.front();
  records_[actor] = {Record::State::playing, pool.round(), node_.clock().now(), 0, 0,
                     records_[actor].errors};
  node_.send(plan_.placement.actors[actor], wire::Play{plan_.report_period});
}

void ActorScheduler::note(const wire::ActorReport& report) {
  Record& record = records_.at(report.actor);
  record.steps += report.steps;
  record.seconds += report.environment_seconds + report.inference_seconds + report.transfer_seconds;
  if (!report.resting || !pool_) return;

  // The learners may not have come to its rollouts yet, and that is not its fault.
  const auto steps = static_cast<std::int64_t>(plan_.setup.rollout.transitions());
  const SquaredLosses errors = std::exchange(record.errors, {});
  const double utility =
      Workload{1, steps}.utility(steps, errors.count > 0 ? errors : latest_errors_);
  const Seconds duration =
      record.seconds * static_cast<double>(steps) / static_cast<double>(record.steps);
  const auto actor = static_cast<int>(report.actor);
  pool_->release({record.round, actor, actor, utility, duration, true, pool_->pace()});
  if (std::exchange(record.state, Record::State::resting) == Record::State::late) {
    if (vacancies_ > 0) --vacancies_, call_one();
    return;
  }
  const Seconds turn = node_.clock().now() - record.called;
  usual_turn_ = usual_turn_ > 0 ? std::lerp(usual_turn_, turn, 0.1) : turn;
  call_one();
}

void ActorScheduler::replace_the_late() {
  constexpr Seconds kFirstPatience = 2;
  const Seconds now = node_.clock().now();
  if (!pool_ || now < next_look_) return;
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
  if (pool_) pool_->set_free(actor, false);
  if (std::exchange(records_[actor].state, Record::State::lost) == Record::State::playing)
    call_one();
}

void ActorScheduler::save(Manifest& manifest) const {
  if (pool_) pool_->save(manifest);
}

}  // namespace drover
