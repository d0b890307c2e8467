#include "drover/jobs/keeper.h"

#include <fmt/format.h>

#include <utility>

#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {
namespace {

constexpr Seconds kMetricsPeriod = 5;

}  // namespace

std::optional<StoredRun> claim_run(const Venue& venue, const Config& config) {
  venue.folder.check(config.resume || config.overwrite);
  if (!config.dry_run) venue.folder.claim(venue.node.stop_token());
  std::optional<StoredRun> run =
      config.resume ? venue.folder.find_run(verify_checkpoint) : std::nullopt;
  if (!config.init_from.empty()) verify_checkpoint(checkpoint_at(config.init_from));
  if (run && run->warning) venue.console.warn(*run->warning);
  return run;
}

Keeper::Keeper(const Venue& venue, const Config& config, const Manifest& start,
               const std::vector<Table>& tables)
    : node_(venue.node),
      clock_(node_.clock()),
      config_(config),
      console_(venue.console),
      folder_(venue.folder),
      tables_(tables),
      launched_(venue.launched),
      earlier_seconds_(start.wall_seconds),
      last_metrics_(clock_.now()),
      step_saved_(start.progress.steps),
      step_on_disk_(step_saved_),
      lost_(start.lost),
      writer_(clock_) {}

void Keeper::open(const StartingPoint& start, const ModelWriter& untrained) {
  try {
    folder_.open(start.resumed_from, node_.stop_token());
    if (!start.resumed())
      folder_.write_checkpoint(folder_.checkpoint(), start.manifest, untrained, tables_);
    folder_.history().keep(folder_.checkpoint(), step_saved_, config_.keep_checkpoints);
    folder_.write_metrics(tables_);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; make room, or choose another --out", error.what()));
  }
  if (config_.tensorboard) events_.emplace(folder_.events(), step_saved_);
  best_ = folder_.history().best();
  try {
    if (best_) verify_checkpoint(folder_.history().best_file());
  } catch (const DamageError& damage) {
    console_.warn(fmt::format("{} is damaged ({}); the best from now on will replace it",
                              printable(folder_.history().best_file().string()), damage.cause()));
    folder_.history().forget_best();
    best_.reset();
  }
}

bool Keeper::out_of_time() const {
  return node_.interrupted() || clock_.now() - launched_ >= config_.max_time.value_or(kNever);
}

bool Keeper::checkpoint_due() {
  // On a disk that cannot keep up, checkpoints come less often, and training does not wait.
  return config_.checkpoint_every > 0 &&
         clock_.now() - last_checkpoint_ >= config_.checkpoint_every && !writer_.busy();
}

void Keeper::save(Manifest manifest, ModelWriter model, std::optional<double> score) {
  manifest.wall_seconds = wall_seconds();
  manifest.lost = lost_;
  step_saved_ = manifest.progress.steps;
  last_metrics_ = clock_.now();
  if (score && is_best(*score)) write_best_ = linker_of_best(*score);
  in_background([this, saved = std::move(manifest), arrays = std::move(model), tables = tables_,
                 write_best = std::exchange(write_best_, nullptr)] {
    folder_.write_checkpoint(folder_.checkpoint(), saved, arrays, tables);
    step_on_disk_ = saved.progress.steps;
    folder_.history().keep(folder_.checkpoint(), saved.progress.steps, config_.keep_checkpoints);
    if (write_best) write_best();
    write_metrics(tables);
  });
}

void Keeper::mark_best(double score) {
  write_best_ = nullptr;
  in_background(linker_of_best(score));
}

std::function<void()> Keeper::linker_of_best(double score) {
  best_ = {step_saved_, score};
  return [this, best = *best_] {
    replace_with_copy(folder_.history().best_file(), folder_.checkpoint());
    folder_.history().note_best(best);
  };
}

void Keeper::hold_best(double score, Manifest manifest, ModelWriter model) {
  manifest.wall_seconds = wall_seconds();
  best_ = {manifest.progress.steps, score};
  write_best_ = [this, best = *best_, saved = std::move(manifest), arrays = std::move(model),
                 tables = tables_] {
    folder_.write_checkpoint(folder_.history().best_file(), saved, arrays, tables);
    folder_.history().note_best(best);
  };
}

void Keeper::publish_metrics() {
  if (writer_.busy()) return check_writer();
  if (clock_.now() - last_metrics_ < kMetricsPeriod) return;
  last_metrics_ = clock_.now();
  in_background([this, tables = tables_] { write_metrics(tables); });
}

void Keeper::in_background(std::function<void()> write) {
  finish_writing();
  writing_since_ = clock_.now();
  writer_.start(std::move(write));
}

void Keeper::finish_writing() {
  if (!writer_.wait_until(writing_since_ + config_.stall_timeout)) check_writer();
  writer_.finish();
}

/// A write that hangs cannot be cancelled, nor followed by another.
void Keeper::check_writer() {
  if (clock_.now() < writing_since_ + config_.stall_timeout) return;
  node_.abandon(node_.overdue(node_.rank(), "writing to " + printable(config_.out.string()),
                              config_.stall_timeout));
}

void Keeper::write_metrics(const std::vector<Table>& tables) {
  try {
    folder_.write_metrics(tables);
    if (events_) events_->append(tables);
  } catch (const Error& error) {
    if (std::exchange(metrics_failed_, true)) return;
    console_.warn(
        fmt::format("{}; the run goes on, and its checkpoints hold the metrics too", error.what()));
  }
}

void Keeper::note_loss(int number, int rank, std::int64_t step, bool goes_on) {
  lost_.push_back({number, rank, node_.transport().locations()[rank].host_name, step});
  if (!goes_on) return;
  console_.warn(fmt::format("{} has been silent for {:g} s; going on without it",
                            node_.transport().describe(rank), config_.timeout));
}

void Keeper::complete(Summary& summary) const {
  summary.wall_seconds = wall_seconds();
  summary.lost = lost_;
  summary.checkpoint_step = step_on_disk_;
  if (const std::optional<History::Best> best = folder_.history().best())
    summary.best_step = best->step;
}

Summary Keeper::conclude(Summary summary) {
  in_background([&] {
    if (write_best_) write_best_();
    write_metrics(tables_);
    complete(summary);
    folder_.write_summary(summary);
  });
  finish_writing();
  if (summary.status == Status::interrupted) {
    console_.say(fmt::format("stopped at step {} and saved; --resume continues the run",
                             format_count(summary.progress.steps)));
  }
  return summary;
}

Summary Keeper::record_failure(Summary summary, const Error& error) {
  // The first error is the one to report, even if the disk is what failed.
  const auto attempt = [](const std::function<void()>& write) {
    try {
      if (write) write();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  attempt([&] { finish_writing(); });
  attempt(write_best_);
  summary.status = Status::failed;
  summary.error = fmt::format("{}. The last good checkpoint, of step {}, is {}", error.what(),
                              step_on_disk_.load(), printable(folder_.checkpoint().string()));
  complete(summary);
  attempt([&] { folder_.write_metrics(tables_); });
  attempt([&] { events_ ? events_->append(tables_) : void(); });
  attempt([&] { folder_.write_summary(summary); });
  return summary;
}

}  // namespace drover
