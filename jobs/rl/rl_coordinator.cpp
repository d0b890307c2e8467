#include "drover/jobs/rl/rl_coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/ps/net/protocol.h"

namespace drover {

StartingPoint find_starting_point(const RlPlan& plan, const std::optional<StoredRun>& run) {
  StartingPoint start{.manifest = plan.manifest()};
  if (run) start = {.manifest = run->manifest, .resumed_from = run->path};
  start.manifest.settings = plan.config.settings;
  start.read(plan.config, &plan.model, plan.sharding.size(), [&](std::span<float> weights) {
    rl::initialise_policy(plan.model, plan.config.seed, weights);
  });
  if (run && setting(run->manifest.settings, "select") != setting(plan.config.settings, "select"))
    start.selector.clear();
  return start;
}

RlCoordinator::RlCoordinator(const RunContext& run_context, const RlPlan& plan, StartingPoint start)
    : node_(run_context.node),
      plan_(plan),
      config_(plan.config),
      console_(run_context.console),
      rungs_(run_context.rungs),
      start_(std::move(start)),
      mailbox_(node_, Channel::coordinator),
      logger_(plan, node_.clock(), console_, start_.manifest, std::exchange(start_.metrics, {})),
      scheduler_(node_, plan, logger_, start_.selector),
      checkpoints_(run_context, config_, RlLogger::metric(), start_.manifest, logger_.tables()),
      last_news_(node_.clock().now()),
      last_heard_(plan.actors()) {}

void RlCoordinator::open_folder() {
  checkpoints_.open(start_, writer_of(start_.arrays));
}

Summary RlCoordinator::run() {
  load_learners();
  logger_.resume();
  checkpoints_.restart_timer();
  std::optional<Status> status = reason_to_stop();
  if (!status) scheduler_.begin();
  for (; !status; status = reason_to_stop()) {
    if (checkpoints_.checkpoint_due()) ask_for_snapshot();
    listen();
    scheduler_.replace_the_late();
    checkpoints_.publish_metrics();
  }

  for (const int rank : plan_.placement.actors) node_.send(rank, wire::Retire{});
  node_.send(plan_.placement.learners().front(), wire::Halt{});
  retired_ = true;
  while (learners_halted_ < plan_.learners() || snapshot_due_) listen();
  logger_.pause();
  ask_for_snapshot();
  while (snapshot_due_) listen();
  for (const int rank : plan_.placement.learners()) node_.send(rank, wire::Release{});
  if (status == Status::failed) throw Error(breakage_.value());

  const Summary summary = summarise(*status);
  if (summary.play && summary.play->bottleneck) console_.say(summary.play->bottleneck->describe());
  return checkpoints_.conclude(summary);
}

void RlCoordinator::load_learners() {
  const ModelArrays arrays = std::move(start_.arrays);
  for (const int rank : plan_.placement.learners()) {
    Payload image = node_.transport().buffer(arrays.size() * plan_.sharding.size() * sizeof(float));
    pack_image(arrays, {0, plan_.sharding.size()}, image.as<float>());
    node_.send(rank, wire::Begin{start_.manifest.progress}, std::move(image));
  }
  while (learners_loaded_ < plan_.learners()) listen();
}

std::optional<Status> RlCoordinator::reason_to_stop() {
  if (breakage_) return Status::failed;
  if (config_.target_return && logger_.settled_return() >= config_.target_return)
    return Status::target_reached;
  if (logger_.progress().steps >= plan_.last_step) return Status::completed;
  if (checkpoints_.out_of_time() || !passes_review()) return Status::interrupted;
  return std::nullopt;
}

bool RlCoordinator::passes_review() {
  const double share =
      static_cast<double>(logger_.progress().steps) / static_cast<double>(plan_.last_step);
  const std::size_t due = std::exchange(next_review_, rungs_.after(share));
  const bool just_resumed = logger_.progress() == start_.manifest.progress;
  return due == next_review_ || just_resumed || rungs_.allows(next_review_ - 1, logger_.summary());
}

/// Takes one message, or returns after a moment, so that a signal is seen however slow the actors
/// are.
void RlCoordinator::listen() {
  constexpr Seconds kMoment = 0.1;
  if (const std::optional<Message> message = mailbox_.receive(node_.clock().now() + kMoment))
    take(*message);
  if (node_.clock().now() - last_news_ < config_.stall_timeout) return;

  const auto silence = [&](int actor) {
    return std::pair(scheduler_.rests(actor), last_heard_[actor]);
  };
  int quietest = 0;
  for (int actor = 1; actor < plan_.actors(); ++actor)
    quietest = silence(actor) < silence(quietest) ? actor : quietest;
  const Error stall(fmt::format(
      "nothing was played or learnt for {:g} s: either actor {} ({}) is stuck, or a learner is; if "
      "steps take that long, raise --stall-timeout",
      config_.stall_timeout, quietest,
      node_.transport().describe(plan_.placement.actors[quietest])));
  // The first time, the learners may still be able to halt and save.
  if (retired_ || learners_loaded_ < plan_.learners()) throw Error(breakage_.value_or(stall));
  breakage_ = stall;
  last_news_ = node_.clock().now();
}

void RlCoordinator::take(const Message& message) {
  if (message.is<wire::ActorReport>()) {
    const auto report = message.as<wire::ActorReport>();
    last_heard_.at(report.actor) = node_.clock().now();
    last_news_ = node_.clock().now();  // If the learners are stuck, credits soon run out.
    if (retired_) return;  // So that the summary is of the episodes that the run stopped for.
    logger_.note(report, message.payload.as<rl::Episode>());
    scheduler_.note(report);
  } else if (message.is<wire::LearnerReport>()) {
    const auto report = message.as<wire::LearnerReport>();
    if (report.updates > 0) last_news_ = node_.clock().now();
    learners_halted_ += report.halted ? 1 : 0;
    logger_.note(report, message.payload.as<RlLogger::Lesson>());
    scheduler_.note(message.payload.as<RlLogger::Lesson>());
  } else if (message.is<wire::Saved>()) {
    save(message.as<wire::Saved>(), message.payload);
  } else if (message.is<wire::Lost>()) {
    lose(message.as<wire::Lost>().rank, message.payload.text());
  } else if (message.is<wire::Broken>()) {
    const auto broken = message.as<wire::Broken>();
    if (breakage_) return;
    breakage_.emplace(fmt::format("actor {} ({}) failed: {}", broken.actor,
                                  node_.transport().describe(message.source),
                                  message.payload.text()));
  } else {
    message.as<wire::Loaded>();
    ++learners_loaded_;
  }
}

/// The learners need not know: its credits just never come back.
void RlCoordinator::lose(int rank, const std::string& why) {
  const int actor = plan_.placement.actor_of(rank).value();
  last_heard_[actor] = kNever;
  const bool goes_on = config_.tolerate_failures && std::ranges::min(last_heard_) < kNever;
  checkpoints_.note_loss(actor, rank, logger_.progress().steps, goes_on);
  if (goes_on) return scheduler_.lose(actor);
  if (!breakage_) breakage_.emplace(why, ErrorKind::lost_rank);
}

void RlCoordinator::ask_for_snapshot() {
  checkpoints_.restart_timer();
  if (snapshot_due_ || checkpoints_.has_saved(logger_.progress().steps)) return;
  snapshot_due_ = true;
  node_.send(plan_.placement.learners().front(), wire::Snapshot{});
}

void RlCoordinator::save(const wire::Saved& saved, const Payload& image) {
  snapshot_due_ = false;
  if (saved.progress != logger_.progress())
    throw Error("the first learner's snapshot is not of the step that it reported");
  ModelArrays arrays(1 + start_.manifest.state_names.size(),
                     std::vector<float>(plan_.sharding.size()));
  unpack_image(image.as<float>(arrays.size() * plan_.sharding.size()), {0, plan_.sharding.size()},
               arrays);
  for (const std::vector<float>& array : arrays) require_finite(array, saved.progress.steps);

  Manifest manifest = start_.manifest;
  logger_.save(manifest);
  scheduler_.save(manifest);
  checkpoints_.save(std::move(manifest), writer_of(std::move(arrays)), logger_.summary().figures());
}

ModelWriter RlCoordinator::writer_of(ModelArrays arrays) const {
  return [this, taken = std::move(arrays)](const hdf5::Object& file) {
    write_arrays(file, plan_.model, start_.manifest.state_names, taken);
  };
}

Summary RlCoordinator::summarise(Status status) const {
  Summary summary = logger_.summary();
  summary.status = status;
  const std::vector<Location>& ranks = node_.transport().locations();
  RlSummary& play = summary.play.value();
  play.bottleneck = find_bottleneck(
      logger_.time_spent(),
      {.screens = plan_.job_info.spaces.stack > 1,
       .gpu = play.gpu_learners > 0,
       .one_host = std::ranges::count(ranks, 0, &Location::host) == std::ssize(ranks),
       .selects =
           plan_.participation && plan_.participation->participants < plan_.placement.actors.size(),
       .learners = plan_.learners(),
       .spare_ranks = !plan_.placement.learners_act(),
       .tf32 = config_.gpu.math != Math::fp32});
  return summary;
}

Summary RlCoordinator::record_failure(const Error& error) {
  logger_.pause();
  return checkpoints_.record_failure(summarise(Status::failed), error);
}

}  // namespace drover
