#include "drover/jobs/rl/rl.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <functional>
#include <memory>
#include <utility>

#include "drover/core/cpu/cpu_device.h"
#include "drover/jobs/checkpoint/sameness.h"
#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/rl/defaults.h"
#include "drover/jobs/rl/rl_coordinator.h"
#include "drover/jobs/rl/rl_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/server.h"

namespace drover {
namespace {

class RlJob final : public TrainingJob {
 public:
  RlJob(Node& node, const RlConfig& config, const JobContext& context)
      : TrainingJob(node, config, context, RlPlacement(config, node.size()).learning, kStarting),
        config_(config),
        roles_(config, node.size()),
        actor_(roles_.actor_of(node.rank())),
        on_failure_(node.stop_token(), [this] { retired_.request_stop(); }) {}

 private:
  static constexpr std::string_view kStarting = "starting its environments";

  RankInfo prepare(const Inheritance& inheritance) override {
    start_ = inheritance.start;
    RankInfo mine;
    node_.run({[&] { mine = start_environments(); }}, config_.worker_patience(), kStarting);
    return mine;
  }

  rl::EnvironmentOptions options_of_environments(std::int64_t launch) const {
    return config_.suited(
        environment_options(config_, config_.env, actor_.value(), launch, retired_.get_token()));
  }

  RankInfo start_environments() {
    RankInfo info{context_.resources.confine(probe_machine())};
    if (worker_ || (actor_ && config_.actors_on_gpus)) info.gpus = own_gpus();
    if (!actor_) return info;
    environments_ = rl::make_environments(options_of_environments(start_.steps));
    info.spaces = environments_->spaces();
    return info;
  }

  JobInfo establish(const std::vector<RankInfo>& rank_infos) override {
    JobInfo job_info{.start = start_};
    const std::vector<Location>& ranks = node_.transport().locations();
    job_info.spaces = rank_infos[roles_.actors.front()].spaces;
    for (const int rank : roles_.actors) {
      if (rank_infos[rank].spaces == job_info.spaces) continue;
      throw InputError(fmt::format(
          "the environment has {} on {}, but {} on {}; install the same one on every host",
          job_info.spaces.describe(), node_.transport().describe(roles_.actors.front()),
          rank_infos[rank].spaces.describe(), node_.transport().describe(rank)));
    }
    Allotment allotment =
        allot_learners(suit_to(config_, job_info.spaces, static_cast<int>(roles_.actors.size())),
                       roles_, ranks, rank_infos);
    job_info.hardware = allotment.hardware;

    const RlPlan plan(config_, roles_, job_info);
    if (stored_) require_same_run(stored_->manifest, plan);
    allotment.warn_of_missing_cudnn(plan.model.convolves());
    std::vector<double> memory;
    while (std::ssize(memory) < node_.size())
      memory.push_back(plan.memory_of(static_cast<int>(memory.size())));
    const double replay = plan.cost.replay_bytes;
    require_room(
        memory, ranks, rank_infos,
        fmt::format("{} and batches of {} by {} steps{}",
                    counted(static_cast<std::int64_t>(plan.model.parameter_count()), "parameter"),
                    plan.setup.batch, plan.setup.rollout.steps,
                    replay > 0 ? fmt::format(", and a replay buffer of {} on each learner",
                                             format_bytes(replay))
                               : ""),
        replay > 0 ? "--replay-size, --model or --batch" : kSizeFlags);

    context_.console.say(plan.banner(ranks, allotment.notices));
    if (config_.algorithm.empty()) {
      context_.console.say(fmt::format("{} was chosen for these spaces; --algorithm names another",
                                       plan.config.algorithm));
    }
    for (const std::string& warning : allotment.warnings) context_.console.warn(warning);
    if (stored_) warn_of_other_arguments(stored_->manifest.settings);
    if (stored_)
      context_.console.say(fmt::format("resuming at step {}, with new episodes",
                                       format_count(job_info.start.steps)));
    return job_info;
  }

  /// They may be meant, as in a curriculum.
  void warn_of_other_arguments(const Settings& stored) const {
    const auto arguments = [](const Settings& settings) {
      const std::string text = setting(settings, "env-args");
      return nlohmann::json::parse(text.empty() ? "{}" : text, nullptr, false);
    };
    if (arguments(stored) == arguments(config_.settings)) return;
    context_.console.warn(fmt::format(
        "the run was trained with --env-args {}, and goes on with {}; its mean return and best.h5 "
        "will mix the two, unless you start another --out with --init-from",
        printable(arguments(stored).dump()), printable(arguments(config_.settings).dump())));
  }

  static void require_same_run(const Manifest& stored, const RlPlan& plan) {
    const Sameness same(plan.config.out);
    const Manifest now = plan.manifest();
    same.require("environment", setting(stored.settings, "env"), plan.config.env.name);
    same.require("environment", "one with " + stored.spaces, "one with " + now.spaces);
    same.require("model", stored.model.torch, now.model.torch);
    same.require_optimizer(stored, plan.learning.optimizer.name, now.state_names);
  }

  /// If there are learners, it only passes on what they publish, and has no optimizer to keep.
  std::unique_ptr<Server> make_server(const RlPlan& plan, int shard) {
    const Groups actors = Groups::alone(plan.actors());
    const Learning learning = plan.learners() > 0 ? Learning{{.name = "sgd"}} : plan.learning;
    return std::make_unique<Server>(
        node_, Server::Options{shard, plan.sharding.ranks(), {}, actors},
        std::make_unique<DenseStore>(node_,
                                     DenseStore::Options{shard, plan.sharding, learning, actors}));
  }

  std::unique_ptr<Device> open_actors_device(const Hardware& hardware) {
    if (hardware.actor_gpus.empty()) return make_cpu_device(1);
    std::unique_ptr<Device> gpu;
    node_.run(
        {[&] { gpu = gpu_backend().open(hardware.actor_gpus[*actor_].uuid, config_.gpu.math); }},
        config_.stall_timeout, "opening its GPU");
    return gpu;
  }

  void play(JobInfo job_info) override {
    const RlPlan plan(config_, roles_, std::move(job_info));
    const std::size_t learners_floats = worker_ ? 2 * plan.sharding.size() : 0;
    const std::size_t actors_floats =
        actor_ ? (plan.learners() > 0 ? 1 : 2) * plan.sharding.size() : 0;
    const std::span<std::byte> bytes =
        node_.open_window(sizeof(float) * (learners_floats + actors_floats));
    const std::span<float> window(reinterpret_cast<float*>(bytes.data()),
                                  bytes.size() / sizeof(float));

    const std::optional<int> shard = placement_.shard_of(node_.rank());
    const std::unique_ptr<Server> server = shard ? make_server(plan, *shard) : nullptr;
    DeviceContext device_context =
        open_device(node_, rendezvous_, plan.config, placement_, plan.job_info.hardware,
                    bytes.first(sizeof(float) * learners_floats));

    Tasks tasks;
    std::optional<rl::Learner> learner;
    if (worker_) {
      Collective* group = device_context.group.get();
      learner.emplace(node_, *device_context.device, window.first(learners_floats),
                      std::move(device_context.group), plan.learner(*worker_));
      tasks.emplace_back([&, group] {
        learner->run();
        if (group != nullptr) group->close();
      });
    }
    std::unique_ptr<Device> actors_device;
    std::optional<rl::Actor> actor;
    if (actor_) {
      actors_device = open_actors_device(plan.job_info.hardware);
      rl::Actor::Options options = plan.actor(*actor_);
      options.retired = retired_;
      options.make_lone_environment = [this] {
        rl::EnvironmentOptions lone =
            options_of_environments(-2 - start_.steps);  // Other episodes.
        lone.count = 1;
        return rl::make_environments(lone);
      };
      actor.emplace(node_, *actors_device, std::move(environments_),
                    window.subspan(learners_floats, actors_floats), std::move(options));
      tasks.emplace_back([&] { actor->run(); });
    }
    run_roles({std::move(tasks), roles_.learners_act() ? std::vector<int>() : roles_.actors,
               [&] { return find_starting_point(plan, stored_); },
               [&](StartingPoint start) {
                 return std::make_unique<RlCoordinator>(run_context_, plan, std::move(start));
               },
               "ending its environments"});
  }

  const RlConfig& config_;
  RlPlacement roles_;
  Progress start_;
  std::optional<int> actor_;
  std::stop_source retired_;  // Ends a wait for the environments.
  std::stop_callback<std::function<void()>> on_failure_;
  std::unique_ptr<rl::Environments> environments_;
};

}  // namespace

Outcome reinforce(Transport& transport, Clock& clock, const RlConfig& config,
                  const JobContext& context) {
  return run_job<RlJob>(transport, clock, config, context);
}

JobKind rl_job() {
  return {
      "Train a policy by reinforcement learning",
      "--env NAME [FLAGS]",
      []() -> const Flags& { return rl_flags(); },
      read_rl_settings,
      [](const Settings& given, const Settings& settings) {
        refuse_rl_conflicts(given, rl_flags().configure(settings));
      },
      [](Transport& transport, Clock& clock, const Settings& settings, const JobContext& context) {
        return reinforce(transport, clock, rl_flags().configure(settings), context);
      }};
}

JobKind impala_job() {
  JobKind job = rl_job();
  job.purpose = "The same as rl --algorithm impala --policy-version 1";
  job.read_settings = read_impala_settings;
  return job;
}

}  // namespace drover
