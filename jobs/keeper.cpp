#include "drover/jobs/keeper.h"

#include <fmt/format.h>

#include <utility>

#include "drover/core/text.h"

namespace drover {
namespace {

constexpr Seconds kMetricsPeriod = 5;

}  // namespace

Keeper::Keeper(Node& node, const Config& config, Console& console, Seconds launched,
               const Manifest& start, const std::vector<Table>& tables)
    : node_(node),
      clock_(node.clock()),
      config_(config),
      console_(console),
      tables_(tables),
      folder_(config.out),
      launched_(launched),
      earlier_seconds_(start.wall_seconds),
      last_metrics_(clock_.now()),
      step_saved_(start.progress.steps),
      step_on_disk_(step_saved_),
      writer_(clock_) {}

void Keeper::open(const Manifest& start, const ModelWriter& untrained) {
  folder_.open();
  try {
    if (untrained) write_checkpoint(folder_.checkpoint(), start, untrained, tables_);
    folder_.write_metrics(tables_);
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; make room, or choose another --out", error.what()));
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

void Keeper::save(Manifest manifest, ModelWriter model) {
  manifest.wall_seconds = wall_seconds();
  step_saved_ = manifest.progress.steps;
  last_metrics_ = clock_.now();
  writer_.start([this, saved = std::move(manifest), arrays = std::move(model), tables = tables_] {
    write_checkpoint(folder_.checkpoint(), saved, arrays, tables);
    step_on_disk_ = saved.progress.steps;
    write_metrics(tables);
  });
}

void Keeper::publish_metrics() {
  if (writer_.busy() || clock_.now() - last_metrics_ < kMetricsPeriod) return;
  last_metrics_ = clock_.now();
  writer_.start([this, tables = tables_] { write_metrics(tables); });
}

void Keeper::write_metrics(const std::vector<Table>& tables) {
  try {
    folder_.write_metrics(tables);
  } catch (const Error& error) {
    if (std::exchange(metrics_failed_, true)) return;
    console_.warn(
        fmt::format("{}; the run goes on, and its checkpoints hold the metrics too", error.what()));
  }
}

Summary Keeper::conclude(Summary summary) {
  writer_.finish();
  write_metrics(tables_);
  summary.wall_seconds = wall_seconds();
  folder_.write_summary(summary);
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
      write();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  attempt([&] { writer_.finish(); });
  summary.status = Status::failed;
  summary.wall_seconds = wall_seconds();
  summary.error = fmt::format("{}. The last good checkpoint, of step {}, is {}", error.what(),
                              step_on_disk_.load(), printable(folder_.checkpoint().string()));
  attempt([&] { folder_.write_metrics(tables_); });
  attempt([&] { folder_.write_summary(summary); });
  return summary;
}

}  // namespace drover
