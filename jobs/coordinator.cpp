#include "drover/jobs/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"
#include "drover/ps/protocol.h"

namespace drover {
namespace {

constexpr std::size_t kMostStragglersNamed = 10;  // The summary has them all.

}  // namespace

Coordinator::Coordinator(Node& node, const Plan& plan, StartingPoint start, Console& console,
                         Seconds launched)
    : node_(node),

      plan_(plan),
      config_(plan.config),
      console_(console),
      start_(std::move(start)),

      switchboard_(node, config_.stall_timeout),
      archive_(plan.table ? make_table_archive(switchboard_, plan, start_)
                          : make_dense_archive(switchboard_, plan, start_)),
      evaluator_(switchboard_, plan),

      journal_(plan, node.clock(), console, start_.manifest, std::exchange(start_.metrics, {})),
      dispatcher_(make_dispatcher()),
      keeper_(node, config_, console, launched, start_.manifest, journal_.tables()) {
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
  keeper_.open(start_.manifest, start_.resumed ? nullptr : archive_->untrained());
}

Summary Coordinator::run() {
  archive_->load();
  evaluator_.calibrate();
  Status status = train();
  save();  // First, for there may be little time.
  if (status == Status::failed) throw Error(describe(switchboard_.full_table().value()));
  if (meets_target(evaluate(true)) && status == Status::completed) status = Status::target_reached;
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Dismiss{});

  const Summary summary = summarise(status);
  for (std::size_t i = 0; i < std::min(summary.stragglers.size(), kMostStragglersNamed); ++i) {
    console_.say(summary.stragglers[i].describe());
  }
  return keeper_.conclude(summary);
}

Status Coordinator::train() {
  const auto target_met = [&] { return meets_target(evaluate(config_.target_loss.has_value())); };
  if (start_.resumed && (config_.target_accuracy || config_.target_loss) && target_met())
    return Status::target_reached;
  keeper_.restart_timer();
  while (!plan_.end.reached_by(progress())) {
    if (keeper_.out_of_time()) return Status::interrupted;
    if (switchboard_.full_table()) return Status::failed;
    const Milestone milestone = plan_.milestone_after(progress());
    advance(milestone);
    if (plan_.end.reached_by(progress())) break;
    if (milestone.reached_by(progress()) && target_met()) {
      return Status::target_reached;
    }
    if (keeper_.checkpoint_due()) save();
  }
  return Status::completed;
}

/// Trains up to `limit`, or until there is reason to pause. Returns with every worker idle.
void Coordinator::advance(Milestone limit) {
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
  return keeper_.out_of_time() || keeper_.checkpoint_due() || switchboard_.full_table();
}

Quality Coordinator::evaluate(bool training_rows_too) {
  if (node_.interrupted()) return {};
  const Quality quality = evaluator_.evaluate(training_rows_too, progress().steps);
  journal_.note(quality);
  return quality;
}

bool Coordinator::meets_target(const Quality& quality) const {
  return (config_.target_accuracy && quality.test_accuracy >= config_.target_accuracy) ||
         (config_.target_loss && quality.train_loss && *quality.train_loss <= *config_.target_loss);
}

void Coordinator::save() {
  const Progress now = progress();
  keeper_.restart_timer();
  if (keeper_.has_saved(now.steps)) return;
  // A model that has diverged must not replace one that had not.
  evaluator_.check_one_batch(now.steps);
  keeper_.finish_writing();  // So that rank 0 holds one copy of the model at most.

  Manifest manifest = start_.manifest;
  manifest.progress = now;
  dispatcher_->save(manifest);
  if (start_.local_steps) manifest.control[kLocalStepsState] = start_.local_steps->state();
  manifest.train_seconds = journal_.train_seconds();
  keeper_.save(std::move(manifest), archive_->take(now));
  if (!archive_->streams()) return;
  keeper_.finish_writing();
  keeper_.restart_timer();  // However long that took, training has its full turn.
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
  journal_.pause();
  return keeper_.record_failure(summarise(Status::failed), error);
}

}  // namespace drover
