#include "drover/jobs/checkpoint/checkpoint_manager.h"

#include <fmt/format.h>

#include <utility>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/checkpoint_interval.h"
#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/checkpoint/task_folder.h"

namespace drover {
namespace {

constexpr Seconds kMetricsPeriod = 5;

/// So that a sweep can tell a full disk from a trial's own fault.
void write_folder(const RunContext& run_context, const std::function<void()>& write) {
  try {
    write();
  } catch (const ContentError&) {
    throw;
  } catch (const Error& error) {
    if (run_context.rungs.cannot_write && error.kind() != ErrorKind::interrupted)
      run_context.rungs.cannot_write();
    throw;
  }
}

}  // namespace

std::optional<StoredRun> claim_run(const RunContext& run_context, const TrainingConfig& config) {
  RunFolder& folder = run_context.folder;
  folder.check();
  if (is_there(folder.path() / "sweep.json")) folder.refuse("it holds a sweep");
  if (is_there(TaskFolder::record_in(folder.path())))
    folder.refuse("it holds a run of drover tasks");
  if (!config.resume && !config.overwrite) folder.require_unused();
  if (!config.dry_run)
    write_folder(run_context, [&] { folder.claim(run_context.node.stop_token()); });
  std::optional<StoredRun> run = config.resume ? folder.find_run(verify_own_file) : std::nullopt;
  if (!run && !config.overwrite) folder.require_unused();
  if (!config.init_from.empty()) pretrained_manifest(config.init_from, verify_checkpoint);
  return run;
}

CheckpointManager::CheckpointManager(const RunContext& run_context, const TrainingConfig& config,
                                     Metric metric, const Manifest& start,
                                     const std::vector<MetricsTable>& tables)
    : node_(run_context.node),
      clock_(node_.clock()),
      config_(config),
      metric_(std::move(metric)),
      console_(run_context.console),
      folder_(run_context.folder),
      run_context_(run_context),
      tables_(tables),
      launched_(run_context.launched),
      earlier_seconds_(start.wall_seconds),
      last_metrics_(clock_.now()),
      step_saved_(start.progress.steps),
      step_on_disk_(step_saved_),
      lost_(start.lost),
      writer_(clock_) {
  if (start.control.contains(kPausesState)) pauses_ = PauseLog(start.control.at(kPausesState));
}

void CheckpointManager::open(const StartingPoint& start, const ModelWriter& untrained) {
  write_folder(run_context_, [&] {
    if (!start.resumed())
      return folder_.start_run(start.manifest, untrained, tables_, node_.stop_token());
    folder_.resume_run(start.resumed_from, tables_);
    folder_.history().keep(folder_.checkpoint(), step_saved_, config_.keep_checkpoints);
    recall_best();
  });
  if (config_.tensorboard) open_events(start.manifest.progress);
}

void CheckpointManager::open_events(Progress start) {
  if (config_.plots_by_env_steps) {
    events_.emplace(folder_.events(), start.samples, "env_steps");
  } else {
    events_.emplace(folder_.events(), start.steps);
  }
}

void CheckpointManager::recall_best() {
  const History& history = folder_.history();
  try {
    if (is_there(history.best_file())) verify_own_file(history.best_file());
  } catch (const DamageError& damage) {
    console_.warn(fmt::format("{} is damaged ({}); the best from now on will replace it",
                              printable(history.best_file().string()), damage.cause()));
    return history.forget_best();
  }
  best_ = history.best();
  if (!best_ || best_->metric.name == metric_.name) return;
  console_.warn(fmt::format("best.h5 was chosen by {}, and from now on {} decides",
                            printable(best_->metric.name), metric_.name));
  for (const MetricsTable& table : tables_) {  // Its note may lack the figure that now counts.
    for (std::size_t row = 0; table.name() == "eval" && row < table.size(); ++row) {
      const std::optional<double> score = metric_.score(table.figures(row));
      if (score && table.at(row, "step") == static_cast<double>(best_->step))
        best_->figures[metric_.name] = *score;
    }
  }
  if (!metric_.score(best_->figures)) return;
  best_->metric = metric_;
  history.replace_best(*best_, [] {});
}

bool CheckpointManager::is_best(const Figures& figures) const {
  const bool has_best = best_ && (write_best_ || !best_gone_);
  return metric_.merit(figures) > (has_best ? metric_.merit(best_->figures) : std::nullopt);
}

bool CheckpointManager::out_of_time() const {
  return node_.interrupted() || clock_.now() - launched_ >= config_.max_time.value_or(kNever);
}

bool CheckpointManager::checkpoint_due() {
  // On a disk that cannot keep up, checkpoints come less often, and training does not wait.
  const Seconds interval =
      config_.checkpoint_every.value_or(checkpoint_interval(last_delay_ + last_write_));
  const bool is_time = interval > 0 && clock_.now() - last_checkpoint_ >= interval;
  const bool due = (is_time || checkpoint_gone_) && !writer_.busy();
  if (due && !due_since_) due_since_ = clock_.now();
  return due;
}

void CheckpointManager::restart_wait() {
  if (due_since_) due_since_ = clock_.now();
}

void CheckpointManager::save(Manifest manifest, ModelWriter model, const Figures& figures) {
  manifest.wall_seconds = wall_seconds();
  manifest.lost = lost_;
  if (due_since_) last_delay_ = clock_.now() - *std::exchange(due_since_, std::nullopt);
  if (!pauses_.numbers().empty()) manifest.control[kPausesState] = pauses_.numbers();
  trained_at_save_ = manifest.train_seconds;
  step_saved_ = manifest.progress.steps;
  last_metrics_ = clock_.now();
  if (is_best(figures)) write_best_ = linker_of_best(figures);
  in_background([this, saved = std::move(manifest), arrays = std::move(model), tables = tables_,
                 write_best = std::exchange(write_best_, nullptr)] {
    const Seconds began = clock_.now();
    folder_.write_checkpoint(folder_.checkpoint(), saved, arrays, tables);
    step_on_disk_ = saved.progress.steps;
    checkpoint_gone_ = false;
    folder_.verify();  // That may have taken long.
    folder_.history().keep(folder_.checkpoint(), saved.progress.steps, config_.keep_checkpoints);
    if (write_best) write_best();
    last_write_ = clock_.now() - began;  // The metrics are written as often without checkpoints.
    write_metrics(tables);
    folder_.remove_unused_parts();
    folder_.discard_replaced();
  });
}

void CheckpointManager::mark_best(const Figures& figures) {
  write_best_ = nullptr;
  in_background(linker_of_best(figures));
}

std::function<void()> CheckpointManager::linker_of_best(const Figures& figures) {
  best_ = {step_saved_, metric_, figures};
  return [this, best = *best_] {
    replace_best(best, [&](const auto& file) { replace_with_copy(file, folder_.checkpoint()); });
  };
}

void CheckpointManager::replace_best(
    const History::Best& best, const std::function<void(const std::filesystem::path&)>& write) {
  folder_.verify();
  folder_.history().replace_best(best, [&] {
    folder_.verify();
    write(folder_.history().best_file());
  });
  best_gone_ = false;
}

void CheckpointManager::hold_best(const Figures& figures, Manifest manifest, ModelWriter model) {
  manifest.wall_seconds = wall_seconds();
  best_ = {manifest.progress.steps, metric_, figures};
  write_best_ = [this, best = *best_, saved = std::move(manifest), arrays = std::move(model),
                 tables = tables_] {
    replace_best(best,
                 [&](const auto& file) { folder_.write_checkpoint(file, saved, arrays, tables); });
  };
}

void CheckpointManager::publish_metrics() {
  if (writer_.busy()) return check_writer();
  if (clock_.now() - last_metrics_ < kMetricsPeriod) return;
  last_metrics_ = clock_.now();
  in_background([this, tables = tables_] { write_metrics(tables); });
}

void CheckpointManager::in_background(std::function<void()> write) {
  finish_writing();
  writing_since_ = clock_.now();
  writer_.start([this, work = std::move(write)] {
    write_folder(run_context_, [&] {
      secure_folder();
      work();
    });
  });
}

/// Training goes on only while it can be saved.
void CheckpointManager::secure_folder() {
  if (!folder_.remake()) return folder_.verify();
  checkpoint_gone_ = best_gone_ = true;
  if (events_) open_events({});
  console_.warn(fmt::format("{} was removed; making it again, and saving the run there",
                            printable(folder_.path().string())));
}

void CheckpointManager::finish_writing() {
  if (!writer_.wait_until(writing_since_ + config_.stall_timeout)) check_writer();
  writer_.finish();
}

/// A write that hangs cannot be cancelled, nor followed by another.
void CheckpointManager::check_writer() {
  if (clock_.now() < writing_since_ + config_.stall_timeout) return;
  node_.abandon(node_.overdue(node_.rank(), "writing to " + printable(config_.out.string()),
                              config_.stall_timeout));
}

void CheckpointManager::write_metrics(const std::vector<MetricsTable>& tables) {
  try {
    folder_.write_metrics(tables);
    if (events_) events_->append(tables);
  } catch (const Error& error) {
    if (std::exchange(metrics_failed_, true)) return;
    console_.warn(
        fmt::format("{}; the run goes on, and its checkpoints hold the metrics too", error.what()));
  }
}

void CheckpointManager::note_loss(int number, int rank, std::int64_t step, bool goes_on) {
  lost_.push_back({number, rank, node_.transport().locations()[rank].host_name, step});
  if (!goes_on) return;
  console_.warn(fmt::format("{} has been silent for {:g} s; going on without it",
                            node_.transport().describe(rank), config_.timeout));
}

void CheckpointManager::complete(Summary& summary) const {
  summary.wall_seconds = wall_seconds();
  summary.lost = lost_;
  summary.checkpoint_step = step_on_disk_;
  summary.metric = metric_;
  if (const std::optional<History::Best> best = folder_.history().best()) {
    summary.best_step = best->step;
    summary.best_figures = best->figures;
    summary.best_score = metric_.score(best->figures);
  }
}

Summary CheckpointManager::conclude(Summary summary) {
  constexpr std::size_t kMostStragglersNamed = 10;  // The summary has them all.
  for (std::size_t i = 0; i < std::min(summary.stragglers.size(), kMostStragglersNamed); ++i)
    console_.say(summary.stragglers[i].describe());
  in_background([&] {
    if (checkpoint_gone_) throw Error("the run folder was removed after the last checkpoint");
    if (write_best_) write_best_();
    write_metrics(tables_);
    complete(summary);
    folder_.write_summary(summary.json());
    folder_.discard_replaced();
  });
  finish_writing();
  if (summary.status == Status::interrupted) {
    console_.say(fmt::format("stopped at step {} and saved; --resume continues the run",
                             format_count(summary.progress.steps)));
  }
  return summary;
}

Summary CheckpointManager::record_failure(Summary summary, const Error& error) {
  // The first error is the one to report, even if the disk is what failed.
  const auto attempt = [](const std::function<void()>& write) {
    try {
      write();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  attempt([&] { finish_writing(); });
  if (write_best_) attempt(write_best_);
  summary.status = Status::failed;
  summary.error = error.what();
  // The last line of a traceback is the user's own text.
  summary.error += summary.error.find('\n') == std::string::npos ? ". " : "\n";
  summary.error += is_there(folder_.checkpoint())
                       ? fmt::format("The last good checkpoint, of step {}, is {}",
                                     step_on_disk_.load(), printable(folder_.checkpoint().string()))
                       : "No checkpoint is left";
  summary.error += folder_.mention_replaced();
  complete(summary);
  attempt([&] { folder_.write_metrics(tables_); });
  attempt([&] { events_ ? events_->append(tables_) : void(); });
  attempt([&] { folder_.write_summary(summary.json()); });
  return summary;
}

}  // namespace drover
