#include "drover/jobs/train/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"
#include "drover/ps/net/protocol.h"

namespace drover {
namespace {

constexpr std::size_t kMostStragglersNamed = 10;  // The summary has them all.

}  // namespace

Coordinator::Coordinator(const Venue& venue, const Plan& plan, StartingPoint start)
    : node_(venue.node),

      plan_(plan),
      config_(plan.config),
      console_(venue.console),
      reviews_(venue.reviews),
      start_(std::move(start)),

      switchboard_(node_, {config_.stall_timeout, config_.timeout}, Channel::coordinator,
                   [this](int rank, const std::string& why) { lose(rank, why); }),
      archive_(plan.table ? make_table_archive(switchboard_, plan, start_)
                          : make_dense_archive(switchboard_, plan, start_)),
      evaluator_(switchboard_, plan),

      journal_(plan, node_.clock(), console_, start_.manifest, std::exchange(start_.metrics, {})),
      dispatcher_(make_dispatcher()),
      keeper_(venue, config_, plan.metric, start_.manifest, journal_.tables()) {
  set_local_steps(start_.local_steps ? start_.local_steps->steps() : config_.local.count);
}

std::unique_ptr<Dispatcher> Coordinator::make_dispatcher() {
  const auto applied = [this](const wire::Report& report, std::int64_t pushes) {
    evaluator_.watch(report.score, progress().steps);
    journal_.note(report, pushes, progress());
    keeper_.publish_metrics();
  };
  const auto make = !plan_.participation    ? make_grant_dispatcher
                    : plan_.clients.empty() ? make_turn_dispatcher
                                            : make_client_dispatcher;
  return make({plan_, switchboard_, journal_, [this] { return must_pause(); }, applied}, start_);
}

void Coordinator::open_folder() {
  keeper_.open(start_, archive_->untrained());
}

Summary Coordinator::run() {
  archive_->load();
  Status status = Status::failed;
  try {
    status = conduct();
  } catch (const Error&) {
    if (fatal_loss_ || switchboard_.stalled()) salvage();
    if (fatal_loss_) throw Error(*fatal_loss_, ErrorKind::lost_rank);
    throw;
  }
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Dismiss{});

  const Summary summary = summarise(status);
  for (std::size_t i = 0; i < std::min(summary.stragglers.size(), kMostStragglersNamed); ++i) {
    console_.say(summary.stragglers[i].describe());
  }
  return keeper_.conclude(summary);
}

Status Coordinator::conduct() {
  evaluator_.calibrate();
  const Status status = train();
  save(Occasion::last);  // First, for there may be little time.
  if (status == Status::failed) throw Error(describe(switchboard_.full_table().value()));
  const Quality quality = evaluate(true);
  if (const auto warning = evaluator_.compare_with_mean(quality);
      warning && status != Status::interrupted)
    console_.warn(*warning);
  return meets_target(quality) && status == Status::completed ? Status::target_reached : status;
}

Status Coordinator::train() {
  const auto target_met = [&](bool with_train_loss) {
    return meets_target(evaluate(with_train_loss || plan_.tracks_train_loss()));
  };
  if (start_.resumed() && (config_.target_accuracy || config_.target_loss) && target_met(false))
    return Status::target_reached;
  keeper_.restart_timer();
  while (!plan_.end.reached_by(progress())) {
    if (config_.patience && journal_.evaluations_since_best() >= *config_.patience) {
      console_.say(fmt::format("stopping early, after {} without a better {}",
                               counted(*config_.patience, "evaluation"), plan_.metric.name));
      break;
    }
    if (keeper_.out_of_time()) return Status::interrupted;
    if (switchboard_.full_table()) return Status::failed;
    const std::size_t review = reviews_.after(plan_.fraction_at(progress()));
    const Milestone reviewed =
        review < reviews_.shares.size() ? plan_.milestone_at(reviews_.shares[review]) : Milestone();
    const Milestone evaluated = plan_.milestone_after(progress());
    const Milestone milestone{std::min(reviewed.steps, evaluated.steps),
                              std::min(reviewed.samples, evaluated.samples)};
    advance(milestone);
    if (plan_.end.reached_by(progress())) break;
    const bool under_review = reviewed.reached_by(progress());
    if (milestone.reached_by(progress()) &&
        target_met(under_review && (reviews_.need_train_loss || plan_.facts.test_rows == 0)))
      return Status::target_reached;
    if (under_review && !reviews_.allows(review, journal_.summary())) return Status::interrupted;
    if (keeper_.checkpoint_due()) save(Occasion::midway);
  }
  return Status::completed;
}

/// Trains up to `limit`, or until there is reason to pause. Returns with every worker idle.
void Coordinator::advance(Milestone limit) {
  take_over();
  journal_.resume();
  if (std::optional<LocalStepControl>& control = start_.local_steps) {
    do {
      const std::int64_t next_choice = progress().steps + control->rounds_left();
      dispatcher_->run_until({std::min(limit.steps, next_choice), limit.samples});
      review_rounds(*control);
    } while (!limit.reached_by(progress()) && !must_pause());
  } else {
    dispatcher_->run_until(limit);
  }
  take_over();
  journal_.pause();
}

/// Adds up what the shards saw of the latest rounds, and lets it choose the local steps.
void Coordinator::review_rounds(LocalStepControl& control) {
  using Round = wire::Reviewed::Round;
  std::vector<Round> rounds;
  const auto add = [&](const wire::Reviewed&, const Payload& payload) {
    const std::span<const Round> seen = payload.as<Round>();
    rounds.resize(std::max(rounds.size(), seen.size()));
    for (std::size_t i = 0; i < seen.size(); ++i) rounds[i] += seen[i];
  };
  switchboard_.ask_all(plan_.sharding.ranks(), wire::Review{}, &wire::Reviewed::shard,
                       "a review of the rounds", add);
  for (Round& round : rounds) {
    round.signs.squared_norm = round.squares.value();
    control.observe(round.signs);
  }
  set_local_steps(control.steps());
}

void Coordinator::set_local_steps(std::int64_t steps) {
  dispatcher_->set_local_steps(steps);
  journal_.note_local_steps(steps);
}

bool Coordinator::must_pause() {
  return keeper_.out_of_time() || keeper_.checkpoint_due() || switchboard_.full_table() ||
         taken_over_ < lost_.size();
}

Quality Coordinator::evaluate(bool training_rows_too) {
  if (node_.interrupted()) return {};
  Quality quality;
  do {  // Every row counts, so a loss on the way means starting again.
    take_over();
    quality = evaluator_.evaluate(training_rows_too, progress().steps);
  } while (taken_over_ < lost_.size());
  journal_.note(quality);
  keep_if_best(quality);
  return quality;
}

bool Coordinator::meets_target(const Quality& quality) const {
  const Metric accuracy{plan_.facts.validation_rows > 0 ? "validation_accuracy" : "test_accuracy"};
  return (config_.target_accuracy &&
          accuracy.score(quality.figures()) >= config_.target_accuracy) ||
         (config_.target_loss && quality.train_loss && *quality.train_loss <= *config_.target_loss);
}

void Coordinator::keep_if_best(const Quality& quality) {
  const Figures figures = quality.figures();
  if (!keeper_.is_best(figures)) return;
  // No rank could hold a table, so its best is among the checkpoints that fall due at an
  // evaluation.
  if (plan_.table && keeper_.checkpoint_due()) save(Occasion::midway);
  if (keeper_.has_saved(progress().steps)) {
    keeper_.mark_best(figures);
  } else if (!plan_.table) {
    keeper_.hold_best(figures, manifest(),
                      archive_->take(progress(), Occasion::servers_only).write);
  }
}

void Coordinator::save(Occasion occasion) {
  const Progress now = progress();
  keeper_.restart_timer();
  if (keeper_.has_saved(now.steps)) return;
  // A model that has diverged must not replace one that had not.
  if (occasion != Occasion::servers_only) evaluator_.check_one_batch(now.steps);
  keeper_.finish_writing();  // So that copies of the model do not pile up on rank 0.

  Archive::Snapshot snapshot = archive_->take(now, occasion);
  keeper_.save(manifest(), std::move(snapshot.write));
  if (!snapshot.streams) return;
  keeper_.finish_writing();
  keeper_.restart_timer();  // However long that took, training has its full turn.
}

Manifest Coordinator::manifest() const {
  Manifest manifest = start_.manifest;
  manifest.progress = progress();
  dispatcher_->save(manifest);
  if (start_.local_steps) manifest.control[kLocalStepsState] = start_.local_steps->state();
  manifest.train_seconds = journal_.train_seconds();
  return manifest;
}

/// Whatever the coordinator is waiting for, the servers must hear at once, or the others wait too.
void Coordinator::lose(int rank, const std::string& why) {
  const int worker = plan_.placement.worker_of(rank).value();
  if (!config_.tolerate_failures || std::ssize(lost_) + 1 == plan_.workers()) fatal_loss_ = why;
  keeper_.note_loss(worker, rank, progress().steps, !fatal_loss_);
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
void Coordinator::take_over() {
  const std::vector<int>& servers = plan_.placement.servers;
  while (taken_over_ < lost_.size()) {
    const std::vector<int> lost = lost_;  // It may grow meanwhile.
    adopt_servers_count(config_.timeout);
    hold_servers(switchboard_, servers, config_.timeout,
                 {dispatcher_->reassign(plan_.itineraries_without(lost))});
    release_servers(node_, servers);

    for (const int rank : plan_.placement.workers)
      node_.send(rank, wire::TakeOver{}, node_.transport().copy_of(std::span(lost)));
    switchboard_.collect(plan_.placement.workers, &wire::TookOver::worker,
                         "a lost worker's rows to load",
                         [](const wire::TookOver&, const Payload&) {});
    taken_over_ = lost.size();
  }
}

/// Leaves the servers holding still.
void Coordinator::adopt_servers_count(Seconds patience) {
  dispatcher_->adopt(hold_servers(switchboard_, plan_.placement.servers, patience));
  journal_.note_unreported(progress());
}

/// Saves what the servers hold, when the job cannot go on. If they cannot, the last checkpoint
/// stands.
void Coordinator::salvage() {
  constexpr Seconds kTimeToAgree = 2;
  if (plan_.replicated) return;
  switchboard_.salvage(config_.timeout);
  try {
    adopt_servers_count(std::min(kTimeToAgree, config_.timeout));
    journal_.pause();
    save(Occasion::servers_only);
    keeper_.finish_writing();
  } catch (const Error& error) {
    if (!node_.stop_token().stop_requested())
      console_.warn(fmt::format("no new checkpoint could be written: {}", error.what()));
  }
}

Summary Coordinator::summarise(Status status) const {
  Summary summary = journal_.summary();
  summary.status = status;
  summary.table = archive_->table_sizes();
  if (plan_.clients.empty()) {
    summary.stragglers =
        find_stragglers(journal_.efforts(), summary.train_seconds - start_.manifest.train_seconds);
  }
  for (Straggler& straggler : summary.stragglers) {
    straggler.rank = plan_.placement.workers[straggler.worker];
    straggler.host = node_.transport().locations()[straggler.rank].host_name;
  }

  return summary;
}

Summary Coordinator::record_failure(const Error& error) {
  if (plan_.replicated && (error.kind() == ErrorKind::lost_rank || switchboard_.stalled())) {
    console_.warn(
        "no new checkpoint can be written: with no servers, only the workers hold the model, and "
        "their step cannot end");
  }
  journal_.pause();
  return keeper_.record_failure(summarise(Status::failed), error);
}

}  // namespace drover
