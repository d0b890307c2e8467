#include "drover/jobs/rl/rl_coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/ps/net/protocol.h"

namespace drover {

StartingPoint find_starting_point(const RlPlan& plan, const std::optional<StoredRun>& run) {
  StartingPoint start{.manifest = plan.manifest()};
  if (run) start = {.manifest = run->manifest, .resumed_from = run->path};
  start.manifest.settings = plan.config.settings;
  start.read(plan.config, &plan.model, plan.sharding.size(), [&](std::span<float> weights) {
    rl::initialise_policy(plan.model, plan.config.policy(), plan.config.seed, weights);
  });
  if (!run && !plan.config.init_from.empty() && plan.config.normalises()) {
    Manifest source =
        pretrained_manifest(plan.config.init_from, read_manifest).value_or(Manifest());
    start.manifest.control.insert(source.control.extract(Normaliser::kState));
  }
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
      normaliser_(node_, plan, start_.manifest, std::move(start_.buffers)),
      checkpoints_(run_context, config_, RlLogger::metric(), start_.manifest, logger_.tables()),
      evaluated_at_(start_.manifest.progress.samples),
      last_news_(node_.clock().now()),
      last_heard_(plan.actors()) {}

void RlCoordinator::open_folder() {
  checkpoints_.open(start_, writer_of(start_.arrays));
}

Summary RlCoordinator::run() {
  normaliser_.begin();
  load_model();
  logger_.resume();
  checkpoints_.restart_timer();
  std::optional<Status> status = reason_to_stop();
  if (!status) scheduler_.begin();
  for (; !status; status = reason_to_stop()) {
    if (checkpoints_.checkpoint_due()) ask_for_snapshot();
    ask_for_evaluation();
    listen();
    scheduler_.replace_the_late();
    checkpoints_.publish_metrics();
  }

  for (const int rank : plan_.placement.actors) node_.send(rank, wire::Retire{});
  if (plan_.learners() > 0) node_.send(plan_.placement.learners().front(), wire::Halt{});
  retired_ = true;
  while (learners_halted_ < plan_.learners() || images_due_ > 0) listen();
  logger_.pause();
  ask_for_snapshot();
  while (images_due_ > 0) listen();
  for (const int rank : plan_.placement.learners()) node_.send(rank, wire::Release{});
  if (status == Status::failed) throw Error(breakage_.value());

  const Summary summary = summarise(*status);
  if (summary.play && summary.play->bottleneck) console_.say(summary.play->bottleneck->describe());
  return checkpoints_.conclude(summary);
}

/// Each learner has the whole model. Without learners, the servers share it.
std::vector<RlCoordinator::Part> RlCoordinator::parts() const {
  const Sharding& sharding = plan_.sharding;
  std::vector<Part> all;
  for (const int rank : plan_.placement.learners()) all.push_back({rank, {0, sharding.size()}});
  for (int shard = 0; plan_.learners() == 0 && shard < sharding.shards(); ++shard)
    all.push_back({sharding.rank_of(shard), sharding.range_of(shard)});
  return all;
}

void RlCoordinator::load_model() {
  const ModelArrays arrays = std::move(start_.arrays);
  const Progress progress = start_.manifest.progress;
  for (const Part& part : parts()) {
    Payload image = node_.transport().buffer(arrays.size() * part.range.size() * sizeof(float));
    pack_image(arrays, part.range, image.as<float>());
    plan_.learners() > 0 ? node_.send(part.rank, wire::Begin{progress}, std::move(image))
                         : node_.send(part.rank, wire::Load{progress}, std::move(image));
    ++loads_due_;
  }
  while (loads_due_ > 0) listen();
}

std::optional<Status> RlCoordinator::reason_to_stop() {
  if (breakage_) return Status::failed;
  if (config_.target_return && logger_.settled_return() >= config_.target_return)
    return Status::target_reached;
  if (plan_.budget.reached(logger_.progress())) return Status::completed;
  if (checkpoints_.out_of_time() || !passes_review()) return Status::interrupted;
  return std::nullopt;
}

bool RlCoordinator::passes_review() {
  const double share = plan_.budget.share_done(logger_.progress());
  const std::size_t due = std::exchange(next_review_, rungs_.after(share));
  const bool just_resumed = logger_.progress() == start_.manifest.progress;
  return due == next_review_ || just_resumed || rungs_.allows(next_review_ - 1, logger_.summary());
}

void RlCoordinator::ask_for_evaluation() {
  const std::int64_t steps = logger_.progress().samples;
  const std::optional<std::int64_t> period = config_.evaluate_every;
  if (!period || evaluator_ || steps / *period == evaluated_at_ / *period) return;
  evaluated_at_ = steps;
  const auto alive =
      std::ranges::find_if(last_heard_, [](Seconds heard) { return heard < kNever; });
  evaluator_ = static_cast<int>(alive - last_heard_.begin());
  node_.send(plan_.placement.actors.at(*evaluator_), wire::Evaluate{});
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
  if (retired_ || loads_due_ > 0) throw Error(breakage_.value_or(stall));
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
    if (report.batches > 0) last_news_ = node_.clock().now();
    learners_halted_ += report.halted ? 1 : 0;
    logger_.note(report, message.payload.as<RlLogger::Lesson>());
    if (report.learner == 0 && report.progress.steps > reported_.steps) reported_ = report.progress;
    follow_reports();
    scheduler_.note(message.payload.as<RlLogger::Lesson>());
  } else if (message.is<wire::Saved>()) {
    take_image(message.as<wire::Saved>(), message.payload);
  } else if (message.is<wire::Seen>()) {
    if (!retired_) normaliser_.add(message.payload.as<double>());
  } else if (message.is<wire::Told>()) {
    if (!retired_) logger_.note_info(message.payload.text());
  } else if (message.is<wire::Evaluated>()) {
    evaluator_.reset();
    if (message.payload.bytes().empty())
      return console_.warn(
          "a greedy episode did not end, so that evaluation was left out; max_episode_steps in "
          "--env-args would end it");
    logger_.note_evaluation(message.as<wire::Evaluated>().progress,
                            message.payload.as<rl::Episode>());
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
    --loads_due_;
  }
}

/// The learners need not know: its credits just never come back.
void RlCoordinator::lose(int rank, const std::string& why) {
  const int actor = plan_.placement.actor_of(rank).value();
  last_heard_[actor] = kNever;
  if (evaluator_ == actor) evaluator_.reset();
  const bool goes_on = config_.tolerate_failures && std::ranges::min(last_heard_) < kNever;
  checkpoints_.note_loss(actor, rank, logger_.progress().steps, goes_on);
  if (goes_on) return scheduler_.lose(actor);
  if (!breakage_) breakage_.emplace(why, ErrorKind::lost_rank);
}

/// Actors that push may be ahead of a snapshot that is on its way, whose metrics must not be.
void RlCoordinator::follow_reports() {
  if (plan_.learners() > 0 || (images_due_ == 0 && !retired_)) logger_.advance(reported_);
}

void RlCoordinator::ask_for_snapshot() {
  checkpoints_.restart_timer();
  // Servers may have applied pushes that nobody has reported.
  const bool unchanged =
      checkpoints_.has_saved(logger_.progress().steps) && (plan_.learners() > 0 || !retired_);
  if (images_due_ > 0 || unchanged) return;
  snapshot_.assign(1 + start_.manifest.state_names.size(),
                   std::vector<float>(plan_.sharding.size()));
  images_due_ = plan_.learners() > 0 ? 1 : plan_.sharding.shards();
  if (plan_.learners() > 0) return node_.send(plan_.placement.learners().front(), wire::Snapshot{});
  for (const int rank : plan_.sharding.ranks()) node_.send(rank, wire::Save{});
}

/// Shards may be a few pushes apart, as the weights that actors pull are. The first one's count
/// holds.
void RlCoordinator::take_image(const wire::Saved& saved, const Payload& image) {
  const Range range = parts().at(saved.shard).range;
  unpack_image(image.as<float>(snapshot_.size() * range.size()), range, snapshot_);
  if (saved.shard == 0) logger_.advance(saved.progress);
  if (--images_due_ > 0) return;
  save();
  follow_reports();
}

void RlCoordinator::save() {
  for (const std::vector<float>& array : snapshot_) require_finite(array, logger_.progress().steps);
  Manifest manifest = start_.manifest;
  logger_.save(manifest);
  scheduler_.save(manifest);
  normaliser_.save(manifest);
  checkpoints_.save(std::move(manifest), writer_of(std::move(snapshot_)),
                    logger_.summary().figures());
}

ModelWriter RlCoordinator::writer_of(ModelArrays arrays) const {
  return
      [this, taken = std::move(arrays), buffers = normaliser_.buffers()](const hdf5::Object& file) {
        write_arrays(file, plan_.model, start_.manifest.state_names, taken);
        write_tensors(file.open("model"), plan_.model.buffers(), buffers);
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
       .tf32 = config_.gpu.math != Math::fp32,
       .take_turns = plan_.algorithm.flow == rl::Flow::on_policy,
       .reuses = plan_.algorithm.replays        ? "--replay-ratio"
                 : config_.objective.epochs > 1 ? "--epochs"
                                                : ""});
  return summary;
}

Summary RlCoordinator::record_failure(const Error& error) {
  logger_.pause();
  return checkpoints_.record_failure(summarise(Status::failed), error);
}

}  // namespace drover
