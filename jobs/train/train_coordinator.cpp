#include "drover/jobs/train/train_coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/stopwatch.h"
#include "drover/core/text.h"
#include "drover/ps/net/protocol.h"

namespace drover {

TrainCoordinator::TrainCoordinator(const RunContext& run_context, const Plan& plan,
                                   StartingPoint start)
    : node_(run_context.node),
      plan_(plan),
      config_(plan.config),
      console_(run_context.console),
      rungs_(run_context.rungs),
      start_(std::move(start)),
      rpc_(node_, {config_.stall_timeout, config_.timeout}, Channel::coordinator,
           [this](int rank, const std::string& why) { lose(rank, why); }),
      archive_(plan.table ? make_table_archive(rpc_, plan, start_, console_)
                          : make_dense_archive(rpc_, plan, start_, console_)),
      evaluator_(rpc_, plan),
      statistics_(rpc_, plan, start_.buffers, start_.manifest.progress.steps),
      logger_(plan, node_.clock(), console_, start_.manifest, std::exchange(start_.metrics, {})),
      dispatcher_(make_dispatcher()),
      checkpoints_(run_context, config_, plan.metric, start_.manifest, logger_.tables()) {
  if (plan.takes_lloyds_steps()) convergence_.emplace(config_, start_.manifest);
  set_local_steps(start_.local_steps ? start_.local_steps->steps() : config_.local.count);
}

std::unique_ptr<Dispatcher> TrainCoordinator::make_dispatcher() {
  const auto applied = [this](const wire::Report& report, std::int64_t pushes) {
    if (convergence_) convergence_->add(report.score);
    evaluator_.watch(report.score, progress().steps);
    logger_.note(report, pushes, progress());
    checkpoints_.publish_metrics();
  };
  const auto make = !plan_.participation    ? make_grant_dispatcher
                    : plan_.clients.empty() ? make_turn_dispatcher
                                            : make_client_dispatcher;
  return make({plan_, rpc_, logger_, [this] { return must_pause(); },
               [this] { checkpoints_.restart_wait(); }, applied},
              start_);
}

void TrainCoordinator::open_folder() {
  checkpoints_.open(start_, archive_->untrained());
}

Summary TrainCoordinator::run() {
  archive_->load();
  Status status = Status::failed;
  try {
    status = conduct();
  } catch (const Error&) {
    if (fatal_loss_ || rpc_.stalled()) salvage();
    if (fatal_loss_) throw Error(*fatal_loss_, ErrorKind::lost_rank);
    throw;
  }
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Dismiss{});

  const Summary summary = summarise(status);
  return checkpoints_.conclude(summary);
}

Status TrainCoordinator::conduct() {
  statistics_.send();
  evaluator_.calibrate();
  const Status status = train();
  save(Occasion::last);  // First, for there may be little time.
  if (status == Status::failed) {
    checkpoints_.finish_writing();  // That needs the servers, which the error would end.
    throw Error(describe(rpc_.full_table().value()));
  }
  const Quality quality = evaluate(true);
  if (const auto warning = evaluator_.compare_with_mean(quality);
      warning && status != Status::interrupted)
    console_.warn(*warning);
  return meets_target(quality) && status == Status::completed ? Status::target_reached : status;
}

Status TrainCoordinator::train() {
  const auto target_met = [&](bool with_train_loss) {
    return meets_target(evaluate(with_train_loss || plan_.tracks_train_loss()));
  };
  if (start_.resumed() && (config_.target_accuracy || config_.target_loss) && target_met(false))
    return Status::target_reached;
  checkpoints_.restart_timer();
  while (!plan_.end.reached_by(progress())) {
    if (config_.patience && logger_.evaluations_since_best() >= *config_.patience) {
      console_.say(fmt::format("stopping early, after {} without a better {}",
                               counted(*config_.patience, "evaluation"), plan_.metric.name));
      break;
    }
    if (convergence_ && convergence_->reached()) {
      console_.say(
          fmt::format("the centres have settled, after {}", counted(progress().steps, "step")));
      break;
    }
    if (checkpoints_.out_of_time()) return Status::interrupted;
    if (rpc_.full_table()) return Status::failed;
    const std::size_t review = rungs_.after(plan_.fraction_at(progress()));
    const Milestone reviewed =
        review < rungs_.shares.size() ? plan_.milestone_at(rungs_.shares[review]) : Milestone();
    const Milestone evaluated = plan_.milestone_after(progress());
    const Milestone milestone{std::min(reviewed.steps, evaluated.steps),
                              std::min(reviewed.samples, evaluated.samples)};
    advance(milestone);
    if (plan_.end.reached_by(progress())) break;
    const bool under_review = reviewed.reached_by(progress());
    if (milestone.reached_by(progress()) &&
        target_met(under_review && (rungs_.need_train_loss || plan_.job_info.test_rows == 0)))
      return Status::target_reached;
    if (under_review && !rungs_.allows(review, logger_.summary())) return Status::interrupted;
    if (checkpoints_.checkpoint_due()) save(Occasion::midway);
  }
  return Status::completed;
}

/// Trains up to `limit`, or until there is reason to pause. Returns with every worker idle.
void TrainCoordinator::advance(Milestone limit) {
  take_over();
  logger_.resume();
  if (std::optional<LocalStepControl>& control = start_.local_steps) {
    do {
      const std::int64_t next_choice = progress().steps + control->rounds_left();
      dispatcher_->run_until({std::min(limit.steps, next_choice), limit.samples});
      review_rounds(*control);
    } while (!limit.reached_by(progress()) && !must_pause());
  } else if (convergence_) {
    const std::int64_t before = progress().steps;
    dispatcher_->run_until({before + 1, limit.samples});
    if (progress().steps > before) convergence_->end_step();
  } else {
    dispatcher_->run_until(limit);
  }
  take_over();
  logger_.pause();
}

/// Adds up what the shards saw of the latest rounds, and lets it choose the local steps.
void TrainCoordinator::review_rounds(LocalStepControl& control) {
  using Round = wire::Reviewed::Round;
  std::vector<Round> rounds;
  const auto add = [&](const wire::Reviewed&, const Payload& payload) {
    const std::span<const Round> seen = payload.as<Round>();
    rounds.resize(std::max(rounds.size(), seen.size()));
    for (std::size_t i = 0; i < seen.size(); ++i) rounds[i] += seen[i];
  };
  rpc_.ask_all(plan_.sharding.ranks(), wire::Review{}, &wire::Reviewed::shard,
               "a review of the rounds", add);
  for (Round& round : rounds) {
    round.signs.squared_norm = round.squares.value();
    control.observe(round.signs);
  }
  set_local_steps(control.steps());
}

void TrainCoordinator::set_local_steps(std::int64_t steps) {
  dispatcher_->set_local_steps(steps);
  logger_.note_local_steps(steps);
}

bool TrainCoordinator::must_pause() {
  return checkpoints_.out_of_time() || checkpoints_.checkpoint_due() || rpc_.full_table() ||
         taken_over_ < lost_.size();
}

Quality TrainCoordinator::evaluate(bool training_rows_too) {
  if (node_.interrupted()) return {};
  Quality quality;
  do {  // Every row counts, so a loss on the way means starting again.
    take_over();
    statistics_.refresh(progress().steps);
    quality = evaluator_.evaluate(training_rows_too, progress().steps);
  } while (taken_over_ < lost_.size());
  checkpoints_.restart_wait();
  logger_.note(quality);
  keep_if_best(quality);
  return quality;
}

bool TrainCoordinator::meets_target(const Quality& quality) const {
  const Metric accuracy{plan_.job_info.validation_rows > 0 ? "validation_accuracy"
                                                           : "test_accuracy"};
  return (config_.target_accuracy &&
          accuracy.score(quality.figures()) >= config_.target_accuracy) ||
         (config_.target_loss && quality.train_loss && *quality.train_loss <= *config_.target_loss);
}

void TrainCoordinator::keep_if_best(const Quality& quality) {
  const Figures figures = quality.figures();
  if (!checkpoints_.is_best(figures)) return;
  if (checkpoints_.has_saved(progress().steps)) {
    checkpoints_.mark_best(figures);
  } else if (archive_->can_hold()) {
    checkpoints_.hold_best(figures, manifest(),
                           archive_->take(progress(), Occasion::servers_only).write);
  } else if (!plan_.table || checkpoints_.checkpoint_due()) {
    save(Occasion::best,
         figures);  // A table's evaluations can be far cheaper than its checkpoints.
  }
}

void TrainCoordinator::save(Occasion occasion, const Figures& figures) {
  const Progress now = progress();
  checkpoints_.restart_timer();
  if (checkpoints_.has_saved(now.steps)) return;
  Stopwatch pause(node_.clock());
  if (occasion != Occasion::servers_only) {
    statistics_.refresh(now.steps);
    evaluator_.check_one_batch(now.steps);  // A diverged model must not replace a sound one.
  } else if (statistics_.stale_at(now.steps)) {
    console_.warn(
        "this checkpoint's batch statistics are older than its weights; resume the run before you "
        "predict from it");
  }
  checkpoints_.finish_writing();  // So that copies of the model do not pile up on rank 0.

  Archive::Snapshot snapshot = archive_->take(now, occasion);
  checkpoints_.save(manifest(), std::move(snapshot.write), figures);
  if (snapshot.streams) checkpoints_.finish_writing();
  checkpoints_.note_pause(pause.lap());
  checkpoints_.restart_timer();  // However long that took, training has its full turn.
}

Manifest TrainCoordinator::manifest() const {
  Manifest manifest = start_.manifest;
  manifest.progress = progress();
  dispatcher_->save(manifest);
  if (start_.local_steps) manifest.control[kLocalStepsState] = start_.local_steps->state();
  if (convergence_) convergence_->save(manifest);
  manifest.train_seconds = logger_.train_seconds();
  return manifest;
}

/// Whatever the coordinator is waiting for, the servers must hear at once, or the others wait too.
void TrainCoordinator::lose(int rank, const std::string& why) {
  const int worker = plan_.placement.worker_of(rank).value();
  if (!config_.tolerate_failures || std::ssize(lost_) + 1 == plan_.workers()) fatal_loss_ = why;
  checkpoints_.note_loss(worker, rank, progress().steps, !fatal_loss_);
  // Dropping it mends a push that reached only some shards. But that is no way to end a round,
  // which must be the same when it is made again; and others' work may be bound up with this one's.
  const bool by_itself = !in_rounds(config_.consistency.sync) && plan_.clients.empty() &&
                         plan_.groups.around(worker).size() == 1;
  if (!fatal_loss_ || by_itself) {
    lost_.push_back(worker);
    const wire::Drop order{worker, dispatcher_->lose(worker)};
    for (const int server : plan_.placement.servers) node_.send(server, order);
  }
  if (fatal_loss_) throw Error(why);
}

/// Has the idle workers share out the rows of any that were lost since the last call.
void TrainCoordinator::take_over() {
  const std::vector<int>& servers = plan_.placement.servers;
  while (taken_over_ < lost_.size()) {
    const std::vector<int> lost = lost_;  // It may grow meanwhile.
    adopt_servers_count(config_.timeout);
    hold_servers(rpc_, servers, config_.timeout,
                 {dispatcher_->reassign(plan_.batch_schedules_without(lost))});
    release_servers(node_, servers);

    for (const int rank : plan_.placement.workers)
      node_.send(rank, wire::TakeOver{}, node_.transport().copy_of(std::span(lost)));
    rpc_.collect(plan_.placement.workers, &wire::TookOver::worker, "a lost worker's rows to load",
                 [](const wire::TookOver&, const Payload&) {});
    statistics_.send();
    taken_over_ = lost.size();
  }
}

/// Leaves the servers holding still.
void TrainCoordinator::adopt_servers_count(Seconds patience) {
  dispatcher_->adopt(hold_servers(rpc_, plan_.placement.servers, patience));
  logger_.note_unreported(progress());
}

/// Saves what the servers hold, when the job cannot go on. If they cannot, the last checkpoint
/// stands.
void TrainCoordinator::salvage() {
  constexpr Seconds kTimeToAgree = 2;
  if (plan_.replicated) return;
  rpc_.salvage(config_.timeout);
  try {
    adopt_servers_count(std::min(kTimeToAgree, config_.timeout));
    logger_.pause();
    save(Occasion::servers_only);
    checkpoints_.finish_writing();
  } catch (const Error& error) {
    if (!node_.stop_token().stop_requested())
      console_.warn(fmt::format("no new checkpoint could be written: {}", error.what()));
  }
}

Summary TrainCoordinator::summarise(Status status) const {
  Summary summary = logger_.summary();
  summary.status = status;
  summary.table = archive_->table_sizes();
  if (plan_.clients.empty())
    summary.stragglers = logger_.stragglers(plan_.placement.workers, node_.transport().locations());
  return summary;
}

Summary TrainCoordinator::record_failure(const Error& error) {
  if (plan_.replicated && (error.kind() == ErrorKind::lost_rank || rpc_.stalled())) {
    console_.warn(
        "no new checkpoint can be written: with no servers, only the workers hold the model, and "
        "their step cannot end");
  }
  logger_.pause();
  return checkpoints_.record_failure(summarise(Status::failed), error);
}

}  // namespace drover
