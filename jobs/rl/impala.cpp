#include "drover/jobs/rl/impala.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <functional>
#include <memory>
#include <utility>

#include "drover/core/scheduling.h"
#include "drover/jobs/checkpoint/sameness.h"
#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/rl/defaults.h"
#include "drover/jobs/rl/impala_coordinator.h"
#include "drover/jobs/train/footprint.h"
#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/server.h"

namespace drover {
namespace {

/// One rank's way through the job. It runs on the service thread, and hands whatever is slow to
/// tasks.
class ImpalaJob {
 public:
  ImpalaJob(Node& node, const Config& config, const JobContext& context)
      : node_(node),
        config_(config),
        console_(context.console),
        resources_(context.resources),
        folder_(config.out),
        run_context_{node, console_, folder_, node.clock().now(), context.rungs},
        rendezvous_(node, config.stall_timeout),
        placement_(config, node.size()),
        learner_(placement_.learning.worker_of(node.rank())),
        actor_(placement_.actor_of(node.rank())),
        on_failure_(node.stop_token(), [this] { retired_.request_stop(); }) {}

  void run(std::optional<Summary>& summary) {
    JobInfo job_info;
    if (leads())
      node_.run({[&] { job_info.start = open_run(); }}, config_.stall_timeout,
                "reading the checkpoint");
    job_info = share_job_info(rendezvous_, job_info);

    RankInfo mine;
    node_.run({[&] { mine = prepare(job_info.start); }}, config_.worker_patience(),
              "starting its environments");
    const std::vector<RankInfo> rank_infos =
        gather_rank_info(rendezvous_, mine, "starting its environments");
    if (leads()) node_.run({[&] { establish(job_info, rank_infos); }});
    const ImpalaPlan plan(config_, placement_, share_job_info(rendezvous_, job_info));
    if (!config_.dry_run) play_roles(plan, summary);
  }

 private:
  bool leads() const { return node_.rank() == 0; }

  Progress open_run() {
    stored_ = claim_run(run_context_, config_);
    return stored_ ? stored_->manifest.progress : Progress();
  }

  RankInfo prepare(Progress start) {
    RankInfo info{resources_.confine(probe_machine())};
    if (learner_) info.gpus = resources_.confine(find_gpus(config_.gpu.device));
    if (!actor_) return info;
    environments_ = rl::make_environments(
        environment_options(config_, *actor_, start.steps, retired_.get_token()));
    info.spaces = environments_->spaces();
    return info;
  }

  /// On rank 0: puts the surveys together, refuses a job that cannot run, and briefs the user.
  void establish(JobInfo& job_info, const std::vector<RankInfo>& rank_infos) {
    const std::vector<Location>& ranks = node_.transport().locations();
    job_info.spaces = rank_infos[placement_.actors.front()].spaces;
    for (const int rank : placement_.actors) {
      if (rank_infos[rank].spaces == job_info.spaces) continue;
      throw InputError(fmt::format(
          "the environment has {} on {}, but {} on {}; install the same one on every host",
          job_info.spaces.describe(), node_.transport().describe(placement_.actors.front()),
          rank_infos[rank].spaces.describe(), node_.transport().describe(rank)));
    }
    const Allotment allotment = allot_learners(config_, placement_, ranks, rank_infos);
    job_info.hardware = allotment.hardware;

    const ImpalaPlan plan(config_, placement_, job_info);
    if (stored_) require_same_run(stored_->manifest, plan);
    std::vector<double> memory;
    while (std::ssize(memory) < node_.size())
      memory.push_back(plan.memory_of(static_cast<int>(memory.size())));
    require_room(
        memory, ranks, rank_infos,
        fmt::format("{} and batches of {} by {} steps",
                    counted(static_cast<std::int64_t>(plan.model.parameter_count()), "parameter"),
                    plan.config.batch, plan.rollout.steps));

    console_.say(plan.banner(ranks, allotment.notices));
    for (const std::string& warning : allotment.warnings) console_.warn(warning);
    if (stored_) warn_of_other_arguments(stored_->manifest.settings);
    if (stored_)
      console_.say(fmt::format("resuming at step {}, with new episodes",
                               format_count(job_info.start.steps)));
  }

  /// They may be meant, as in a curriculum.
  void warn_of_other_arguments(const Settings& stored) const {
    const auto arguments = [](const Settings& settings) {
      const std::string text = setting(settings, "env-args");
      return nlohmann::json::parse(text.empty() ? "{}" : text, nullptr, false);
    };
    if (arguments(stored) == arguments(config_.settings)) return;
    console_.warn(fmt::format(
        "the run was trained with --env-args {}, and goes on with {}; its mean return and best.h5 "
        "will mix the two, unless you start another --out with --init-from",
        printable(arguments(stored).dump()), printable(arguments(config_.settings).dump())));
  }

  static void require_same_run(const Manifest& stored, const ImpalaPlan& plan) {
    const Sameness same(plan.config.out);
    const Manifest now = plan.manifest();
    same.require("environment", setting(stored.settings, "env"), plan.config.play.environment);
    same.require("environment", "one with " + stored.spaces, "one with " + now.spaces);
    same.require("model", stored.model.torch, now.model.torch);
    same.require_optimizer(stored, plan.learning.optimizer.name, now.state_names);
  }

  /// It only passes on what the learners publish, so it has no optimizer to keep.
  std::unique_ptr<Server> make_server(const ImpalaPlan& plan, int shard) {
    const Groups readers = Groups::alone(plan.actors());
    return std::make_unique<Server>(
        node_, Server::Options{shard, plan.sharding.ranks(), {}, readers},
        std::make_unique<DenseStore>(
            node_, DenseStore::Options{shard, plan.sharding, {{.name = "sgd"}}, readers}));
  }

  void play_roles(const ImpalaPlan& plan, std::optional<Summary>& summary) {
    const ScopedAffinity affinity(learner_ ? plan.job_info.hardware.own_cores[*learner_]
                                           : std::vector<int>());
    const ScopedPromptWakeUps prompt;
    const std::size_t learners_floats = learner_ ? 2 * plan.sharding.size() : 0;
    const std::span<std::byte> bytes =
        node_.open_window(sizeof(float) * (learners_floats + (actor_ ? plan.sharding.size() : 0)));
    const std::span<float> window(reinterpret_cast<float*>(bytes.data()),
                                  bytes.size() / sizeof(float));

    const std::optional<int> shard = placement_.learning.shard_of(node_.rank());
    const std::unique_ptr<Server> server = shard ? make_server(plan, *shard) : nullptr;
    DeviceContext device_context =
        open_device(node_, rendezvous_, plan.config, placement_.learning, plan.job_info.hardware,
                    bytes.first(sizeof(float) * learners_floats));

    std::vector<std::function<void()>> tasks;
    std::optional<rl::Learner> learner;
    if (learner_) {
      Collective* group = device_context.group.get();
      learner.emplace(node_, *device_context.device, window.first(learners_floats),
                      std::move(device_context.group), plan.learner(*learner_));
      tasks.emplace_back([&, group] {
        learner->run();
        if (group != nullptr) group->close();
      });
    }
    std::optional<rl::Actor> actor;
    if (actor_) {
      rl::Actor::Options options = plan.actor(*actor_);
      options.retired = retired_;
      actor.emplace(node_, std::move(environments_), window.subspan(learners_floats),
                    std::move(options));
      tasks.emplace_back([&] { actor->run(); });
    }
    rendezvous_.gather({}, "allocating memory");

    if (leads()) {
      StartingPoint start;
      node_.run({[&] { start = find_starting_point(plan, stored_); }}, config_.stall_timeout,
                "reading the checkpoint");
      ImpalaCoordinator coordinator(run_context_, plan, std::move(start));
      if (!placement_.learners_act()) node_.can_spare(placement_.actors);
      coordinate(node_, coordinator, tasks, config_.stall_timeout, summary);
    } else {
      run_in_open_folder(node_, std::move(tasks));
    }
    rendezvous_.gather({}, "ending its environments");  // Until here, an actor may be pulling.
    rendezvous_.broadcast({});
  }

  Node& node_;
  const Config& config_;
  Console& console_;
  ResourceShare resources_;
  RunFolder folder_;
  RunContext run_context_;
  Rendezvous rendezvous_;
  RlPlacement placement_;
  std::optional<int> learner_;
  std::optional<int> actor_;
  std::stop_source retired_;  // Ends a wait for the environments.
  std::stop_callback<std::function<void()>> on_failure_;
  std::unique_ptr<rl::Environments> environments_;
  std::optional<StoredRun> stored_;  // On rank 0, of the run that is resumed.
};

}  // namespace

Outcome impala(Transport& transport, Clock& clock, const Config& config,
               const JobContext& context) {
  return run_job<ImpalaJob>(transport, clock, config, context);
}

}  // namespace drover
