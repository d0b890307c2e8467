#include "drover/jobs/run/run_coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/stopwatch.h"
#include "drover/core/text.h"

namespace drover {
namespace {

constexpr const char* kRestarts = "restarts";  // In Manifest::control.

std::int64_t stored_restarts(const Manifest& manifest) {
  const auto found = manifest.control.find(kRestarts);
  return found == manifest.control.end() || found->second.empty()
             ? 0
             : std::llround(found->second.front());
}

}  // namespace

RunCoordinator::RunCoordinator(const RunContext& run_context, const RunPlan& plan,
                               StartingPoint start)
    : node_(run_context.node),
      plan_(plan),
      config_(plan.config),
      console_(run_context.console),
      rungs_(run_context.rungs),
      metric_{config_.metric.empty() ? "train_loss" : config_.metric},
      start_(std::move(start)),
      mailbox_(node_, Channel::coordinator),
      logger_(plan, node_.clock(), console_, start_.manifest, std::exchange(start_.metrics, {})),
      dispatcher_(node_, plan, start_, logger_),
      archive_(node_, plan, dispatcher_.buffers(), console_),
      ended_(plan.workers()),
      generations_(plan.groups.size()),
      restarts_(stored_restarts(start_.manifest)),
      checkpoints_(run_context, config_, metric_, start_.manifest, logger_.tables()) {}

void RunCoordinator::open_folder() {
  checkpoints_.open(start_, archive_.untrained());
}

Summary RunCoordinator::run() {
  archive_.load(checkpoint_at(config_.out), start_.manifest);
  const Status status = conduct();
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Dismiss{});
  const Summary summary = summarise(status);
  if (status == Status::completed && !config_.metric.empty() &&
      !summary.figures().contains(metric_.figure()))
    console_.warn(
        fmt::format("the script never logged {}, which --metric names", quote(metric_.figure())));
  return checkpoints_.conclude(summary);
}

Status RunCoordinator::conduct() {
  const auto stop_training = [&](bool saves) {
    pause();
    logger_.pause();
    if (saves) save();
    checkpoints_.finish_writing();
  };
  last_heard_ = node_.clock().now();
  checkpoints_.restart_timer();
  logger_.resume();
  while (!dispatcher_.all_have_left() && may_go_on()) {
    if (checkpoints_.checkpoint_due()) save({}, true);
    if (scored_) keep_if_best();
    dispatcher_.set_paused(false);
    checkpoints_.publish_metrics();
    receive();
  }
  if (scored_ && !failure_) keep_if_best();
  // A model that has diverged must not replace one that had not.
  stop_training(!diverged_);

  // What the scripts do after training may read the checkpoint, and may log.
  const bool trained = dispatcher_.all_have_left() && !failure_;
  if (trained) dispatcher_.finish();
  dispatcher_.set_paused(!trained);
  const auto all_ended = [&] { return std::ranges::count(ended_, 0) == 0; };
  while (trained && !all_ended() && !failure_ && !checkpoints_.out_of_time()) {
    receive();
    if (scored_) keep_if_best();
    dispatcher_.set_paused(false);
  }
  if (failure_) throw Error(*failure_);
  return all_ended() ? Status::completed : Status::interrupted;
}

bool RunCoordinator::may_go_on() {
  if (failure_ || checkpoints_.out_of_time()) return false;
  const std::optional<double> done = dispatcher_.fraction_done();
  if (!done) return true;
  const std::size_t rung = rungs_.after(*done);
  if (rung <= std::exchange(next_rung_, rung).value_or(rung)) return true;
  pause();
  const Summary so_far = summarise(Status::completed);
  return !metric_.score(so_far.figures()) || rungs_.allows(rung - 1, so_far);
}

/// Takes one message, unless none comes soon.
void RunCoordinator::receive() {
  constexpr Seconds kBetweenLooks = 0.05;
  Clock& clock = node_.clock();
  std::optional<Message> message = mailbox_.receive(clock.now() + kBetweenLooks);
  if (!message) {
    if (clock.now() - last_heard_ <= config_.stall_timeout) return;
    if (!dispatcher_.settled()) throw overdue();  // Nothing can be saved.
    failure_ = overdue().what();
    return;
  }
  last_heard_ = clock.now();
  if (message->is<wire::Request>()) {
    dispatcher_.take(message->as<wire::Request>(), std::move(message->payload));
  } else if (message->is<wire::Report>()) {
    dispatcher_.take(message->as<wire::Report>());
  } else if (message->is<wire::Loader>()) {
    dispatcher_.take(message->as<wire::Loader>());
  } else if (message->is<wire::Full>()) {
    const auto full = message->as<wire::Full>();
    failure_ =
        failure_.value_or(fmt::format("server {} is full: an Embedding would pass the {} that it "
                                      "may have there; resume with more --servers, on more hosts",
                                      full.shard, format_bytes(full.limit)));
  } else if (message->is<wire::Logged>()) {
    const bool scores = logger_.note_logged(message->payload.text()).contains(metric_.figure());
    if (scores && !config_.metric.empty()) scored_ = logger_.summary().figures();
  } else {
    take(message->as<wire::Ended>(), message->payload.text());
  }
}

Error RunCoordinator::overdue() const {
  int worker = 0;
  while (worker + 1 < plan_.workers() &&
         (ended_[worker] != 0 || dispatcher_.is_asking(plan_.groups.group_of(worker))))
    ++worker;
  return node_.overdue(plan_.placement.workers[worker],
                       dispatcher_.settled()
                           ? fmt::format("waiting for the script of worker {}", worker)
                           : "waiting for the servers",
                       config_.stall_timeout);
}

void RunCoordinator::take(const wire::Ended& ended, const std::string& why) {
  using Fate = wire::Ended::Fate;
  const int group = plan_.groups.group_of(ended.worker);
  if (ended.fate == Fate::failed || ended.fate == Fate::diverged) {
    failure_ = failure_.value_or(why);
    diverged_ = diverged_ || ended.fate == Fate::diverged;
  } else if (ended.generation < generations_[group] || failure_ || node_.interrupted()) {
    return;  // It went down with another script, or with the job.
  } else if (ended.fate == Fate::crashed) {
    restart(group, why);
  } else {
    ended_[ended.worker] = 1;
    if (plan_.groups.member_of(ended.worker) == 0) dispatcher_.retire(group);
  }
}

void RunCoordinator::restart(int group, const std::string& why) {
  if (generations_[group] == config_.max_restarts) {
    failure_ = fmt::format(
        "{}, after {}; if that was for want of memory, use smaller batches, and otherwise raise "
        "--max-restarts",
        why, counted(generations_[group], "restart"));
    return;
  }
  console_.warn(fmt::format("{}; starting it again{}", why,
                            plan_.groups[group].size() > 1 ? ", with its group" : ""));
  ++restarts_;
  ++generations_[group];
  for (const int worker : plan_.groups[group]) {
    ended_[worker] = 0;
    node_.send(plan_.placement.workers[worker], wire::Restart{generations_[group]});
  }
}

/// Returns with every admitted push applied.
void RunCoordinator::pause() {
  dispatcher_.set_paused(true);
  while (!dispatcher_.settled()) receive();
}

Manifest RunCoordinator::manifest() const {
  Manifest manifest = start_.manifest;
  dispatcher_.save(manifest);
  manifest.control[kRestarts] = {static_cast<double>(restarts_)};
  manifest.train_seconds = logger_.train_seconds();
  return manifest;
}

/// Leaves the dispatcher paused.
void RunCoordinator::save(const Figures& figures, bool midway) {
  const Seconds began = node_.clock().now();
  checkpoints_.finish_writing();  // So that copies of the model do not pile up on rank 0.
  Stopwatch paused(node_.clock());
  pause();
  Manifest now = manifest();
  ModuleArchive::Snapshot snapshot = archive_.take(now, midway);
  checkpoints_.save(std::move(now), std::move(snapshot.write), figures);
  if (snapshot.streams) checkpoints_.finish_writing();
  checkpoints_.note_pause(paused.lap());
  checkpoints_.restart_timer();
  // The scripts are not to blame for this silence. What came before it still counts, or frequent
  // checkpoints would hide a script that hangs.
  last_heard_ = std::min(paused.now(), last_heard_ + (paused.now() - began));
}

/// Likewise.
void RunCoordinator::keep_if_best() {
  const Figures figures = std::exchange(scored_, std::nullopt).value();
  if (!checkpoints_.is_best(figures)) return;
  pause();
  if (checkpoints_.has_saved(dispatcher_.progress().steps)) return checkpoints_.mark_best(figures);
  if (!archive_.can_hold()) return save(figures);
  Manifest now = manifest();
  ModelWriter model = archive_.take(now, false).write;
  checkpoints_.hold_best(figures, std::move(now), std::move(model));
}

Summary RunCoordinator::summarise(Status status) const {
  Summary summary = logger_.summary();
  summary.status = status;
  summary.progress = dispatcher_.progress();
  summary.local_steps = config_.local.count;
  summary.metric = metric_;
  summary.script.value().restarts = restarts_;
  summary.stragglers = logger_.stragglers(plan_.placement.workers, node_.transport().locations());
  return summary;
}

Summary RunCoordinator::record_failure(const Error& error) {
  logger_.pause();
  return checkpoints_.record_failure(summarise(Status::failed), error);
}

}  // namespace drover
