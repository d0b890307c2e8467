#include "drover/jobs/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"
#include "drover/ps/protocol.h"

namespace drover {
namespace {

constexpr Seconds kMetricsPeriod = 5;
constexpr std::size_t kMostStragglersNamed = 10;  // The summary has them all.

}  // namespace

Coordinator::Coordinator(Node& node, const Plan& plan, StartingPoint start, Console& console,
                         Seconds launched)
    : node_(node),
      clock_(node.clock()),
      plan_(plan),
      config_(plan.config),
      console_(console),
      start_(std::move(start)),
      launched_(launched),
      folder_(config_.out),
      switchboard_(node, config_.stall_timeout),
      archive_(plan.table ? make_table_archive(switchboard_, plan, start_)
                          : make_dense_archive(switchboard_, plan, start_)),
      evaluator_(switchboard_, plan),

      journal_(plan, clock_, console, start_.manifest, std::exchange(start_.metrics, {})),
      dispatcher_(make_dispatcher()),
      step_saved_(start_.manifest.progress.steps),
      step_on_disk_(step_saved_),
      writer_(clock_) {
  set_local_steps(start_.local_steps ? start_.local_steps->steps() : config_.local.count);
}

std::unique_ptr<Dispatcher> Coordinator::make_dispatcher() {
  const auto applied = [this](const wire::Report& report, std::int64_t pushes) {
    evaluator_.watch(report.score, progress().steps);
    journal_.note(report, pushes, progress());
    publish_metrics();
  };
  const auto make = !plan_.participation    ? make_grant_dispatcher
                    : plan_.clients.empty() ? make_turn_dispatcher
                                            : make_client_dispatcher;
  return make({plan_, switchboard_, journal_, [this] { return must_pause(); }, applied}, start_);
}

void Coordinator::open_folder() {
  folder_.open();
  try {
    if (!start_.resumed) {
      write_checkpoint(folder_.checkpoint(), start_.manifest, archive_->untrained(),
                       journal_.tables());
    }
    folder_.write_metrics(journal_.tables());
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; make room, or choose another --out", error.what()));
  }
}

Summary Coordinator::run() {
  archive_->load();
  evaluator_.calibrate();
  Status status = train();
  save();  // First, for there may be little time.
  if (status == Status::failed) throw Error(describe(switchboard_.full_table().value()));
  if (meets_target(evaluate(true)) && status == Status::completed) status = Status::target_reached;
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Dismiss{});

  writer_.finish();
  write_metrics(journal_.tables());
  Summary summary = summarise(status);
  folder_.write_summary(summary);
  for (std::size_t i = 0; i < std::min(summary.stragglers.size(), kMostStragglersNamed); ++i) {
    console_.say(summary.stragglers[i].describe());
  }
  if (status == Status::interrupted) {
    console_.say(fmt::format("stopped at step {} and saved; --resume continues the run",
                             format_count(summary.progress.steps)));
  }
  return summary;
}

Status Coordinator::train() {
  const auto target_met = [&] { return meets_target(evaluate(config_.target_loss.has_value())); };
  if (start_.resumed && (config_.target_accuracy || config_.target_loss) && target_met())
    return Status::target_reached;
  last_checkpoint_ = last_metrics_ = clock_.now();
  while (!plan_.end.reached_by(progress())) {
    if (out_of_time()) return Status::interrupted;
    if (switchboard_.full_table()) return Status::failed;
    const Milestone milestone = plan_.milestone_after(progress());
    advance(milestone);
    if (plan_.end.reached_by(progress())) break;
    if (milestone.reached_by(progress()) && target_met()) {
      return Status::target_reached;
    }
    if (checkpoint_due()) save();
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

bool Coordinator::out_of_time() const {
  return node_.interrupted() || clock_.now() - launched_ >= config_.max_time.value_or(kNever);
}

bool Coordinator::checkpoint_due() {
  // On a disk that cannot keep up, checkpoints come less often, and training does not wait.
  return config_.checkpoint_every > 0 &&
         clock_.now() - last_checkpoint_ >= config_.checkpoint_every && !writer_.busy();
}

bool Coordinator::must_pause() {
  return out_of_time() || checkpoint_due() || switchboard_.full_table();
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
  last_checkpoint_ = clock_.now();
  if (std::exchange(step_saved_, now.steps) == now.steps) return;

  // A model that has diverged must not replace one that had not.
  evaluator_.check_one_batch(now.steps);
  writer_.finish();  // So that rank 0 holds one copy of the model at most.
  ModelWriter writer = archive_->take(now);

  const Summary so_far = summarise(Status::interrupted);
  Manifest manifest = start_.manifest;
  manifest.progress = now;
  dispatcher_->save(manifest);
  if (start_.local_steps) manifest.control[kLocalStepsState] = start_.local_steps->state();
  manifest.train_seconds = so_far.train_seconds;
  manifest.wall_seconds = so_far.wall_seconds;
  last_metrics_ = clock_.now();
  writer_.start([this, manifest, model = std::move(writer), tables = journal_.tables()] {
    write_checkpoint(folder_.checkpoint(), manifest, model, tables);
    step_on_disk_ = manifest.progress.steps;
    write_metrics(tables);
  });
  if (!archive_->streams()) return;
  writer_.finish();
  last_checkpoint_ = clock_.now();  // However long that took, training has its full turn.
}

void Coordinator::publish_metrics() {
  if (writer_.busy() || clock_.now() - last_metrics_ < kMetricsPeriod) return;
  last_metrics_ = clock_.now();
  writer_.start([this, tables = journal_.tables()] { write_metrics(tables); });
}

void Coordinator::write_metrics(const std::vector<Table>& tables) {
  try {
    folder_.write_metrics(tables);
  } catch (const Error& error) {
    if (std::exchange(metrics_failed_, true)) return;
    console_.warn(
        fmt::format("{}; the run goes on, and its checkpoints hold the metrics too", error.what()));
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
  summary.wall_seconds = start_.manifest.wall_seconds + clock_.now() - launched_;
  return summary;
}

Summary Coordinator::record_failure(const Error& error) {
  // The first error is the one to report, even if the disk is what failed.
  const auto attempt = [](const std::function<void()>& write) {
    try {
      write();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  attempt([&] { writer_.finish(); });
  journal_.pause();
  Summary summary = summarise(Status::failed);
  summary.error = fmt::format("{}. The last good checkpoint, of step {}, is {}", error.what(),
                              step_on_disk_.load(), printable(folder_.checkpoint().string()));
  attempt([&] { folder_.write_metrics(journal_.tables()); });
  attempt([&] { folder_.write_summary(summary); });
  return summary;
}

}  // namespace drover
