#include "drover/jobs/rl/rl_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "drover/core/random.h"
#include "drover/jobs/rl/defaults.h"

namespace drover {
namespace {

std::optional<Participation> plan_participation(const RlConfig& config, std::size_t actors) {
  if (!config.selection.takes_turns()) return std::nullopt;
  return Participation(config.selection, Sync::async, config.seed, actors, actors);
}

double playing_at_once(const RlPlan& plan) {
  return static_cast<double>(plan.participation ? plan.participation->participants
                                                : plan.placement.actors.size());
}

double rollouts_in_batch(const RlPlan& plan) {
  return static_cast<double>(plan.setup.batch) /
         static_cast<double>(plan.setup.rollout.trajectories);
}

/// An actor's share of the queue, and one more to play meanwhile.
std::size_t plan_credits(const RlPlan& plan) {
  const double batches = plan.algorithm.flow == rl::Flow::on_policy ? 1 : plan.config.queue;
  return 1 + std::llround(std::ceil(batches * rollouts_in_batch(plan) / playing_at_once(plan)));
}

/// Well above the lag of a full queue, so that only a slow actor's rollouts are dropped.
std::int64_t usual_max_lag(const RlPlan& plan) {
  if (plan.algorithm.flow == rl::Flow::on_policy) return 0;
  const double full_queue =
      static_cast<double>(plan.credits) * playing_at_once(plan) / rollouts_in_batch(plan);
  return std::max<std::int64_t>(32, std::llround(4 * full_queue));
}

rl::Setup plan_setup(const RlPlan& plan) {
  const RlConfig& config = plan.config;
  rl::RewardShaping rewards{.scale = static_cast<float>(config.reward_scale)};
  if (config.reward_clip > 0) rewards.clip = static_cast<float>(config.reward_clip);
  return {
      .policy = plan.model.architecture(),
      .rollout = {plan.job_info.spaces, config.env.count, config.unroll, plan.model.state_size()},
      .batch = config.has_learners() ? config.batch : config.env.count,
      .learners = std::max(1, plan.learners()),
      .settings = config.objective,
      .rewards = rewards};
}

/// Ape-X's ladder, from the first environment at 0 to the last at 1.
double epsilon_at(const RlPlan& plan, double place) {
  return std::pow(plan.config.objective.exploration, 1 + 7 * place);
}

/// Every actor has rungs from all along the ladder, so losing some leaves no gap.
std::vector<double> epsilons_of(const RlPlan& plan, int actor) {
  std::vector<double> epsilons;
  const std::size_t all = plan.config.env.count * plan.actors();
  for (std::size_t i = actor; plan.algorithm.replays && i < all; i += plan.actors())
    epsilons.push_back(
        epsilon_at(plan, all > 1 ? static_cast<double>(i) / static_cast<double>(all - 1) : 0.5));
  return epsilons;
}

/// Those that were left to the algorithm or the spaces are among them.
std::string describe_settings(const RlPlan& plan) {
  std::vector<std::string> flags;
  for (const auto& [flag, usual] : plan.algorithm.defaults(plan.job_info.spaces)) {
    if (plan.config.chose(flag))
      flags.push_back(fmt::format("--{} {}", flag, printable(setting(plan.config.settings, flag))));
  }
  return fmt::format("{}", fmt::join(flags, " "));
}

std::string roles_of(const RlPlacement& placement, int rank) {
  std::vector<std::string> roles;
  if (rank == 0) roles.emplace_back("coordinator");
  if (const auto learner = placement.learning.worker_of(rank))
    roles.push_back(fmt::format("learner {}", *learner));
  if (const auto shard = placement.learning.shard_of(rank))
    roles.push_back(fmt::format("server {}", *shard));
  if (const auto actor = placement.actor_of(rank)) roles.push_back(fmt::format("actor {}", *actor));
  return fmt::format("{}", fmt::join(roles, ", "));
}

std::string rank_table(const RlPlan& plan, const std::vector<Location>& ranks) {
  constexpr int kMostListed = 64;
  const bool dry_run = plan.config.dry_run;
  const Hardware& hardware = plan.job_info.hardware;
  const int size = static_cast<int>(ranks.size());
  const int listed = dry_run ? size : std::min(size, kMostListed);
  std::vector<std::vector<std::string>> rows{
      {"rank", "host", "role", "threads", "device", dry_run ? "memory" : ""}};
  for (int rank = 0; rank < listed; ++rank) {
    const bool learns = rank < plan.learners();
    const std::optional<int> actor = plan.placement.actor_of(rank);
    const GpuInfo gpu = learns                                  ? hardware.gpus[rank]
                        : actor && !hardware.actor_gpus.empty() ? hardware.actor_gpus[*actor]
                                                                : GpuInfo();
    rows.push_back({std::to_string(rank), printable(ranks[rank].host_name),
                    roles_of(plan.placement, rank),
                    std::to_string(learns ? hardware.threads[rank] : 1),
                    gpu.uuid.empty() ? "cpu" : printable(gpu.label()),
                    dry_run ? format_bytes(plan.memory_of(rank)) : ""});
  }
  return format_table(rows) +
         (listed < size ? fmt::format("  and {} more; --dry-run lists all\n", size - listed) : "");
}

}  // namespace

RlPlan::RlPlan(const RlConfig& asked, RlPlacement roles, JobInfo found)
    : job_info(std::move(found)),
      config(suit_to(asked, job_info.spaces, static_cast<int>(roles.actors.size()))),
      placement(std::move(roles)),
      algorithm(rl::algorithms().at(config.algorithm)),
      model(rl::design_policy(config.policy(), job_info.spaces)),
      sharding(model.size(), placement.learning.servers),
      setup(plan_setup(*this)),
      cost(algorithm.cost(setup)),
      participation(plan_participation(config, placement.actors.size())),
      credits(plan_credits(*this)),
      max_lag(config.max_lag.value_or(usual_max_lag(*this))),
      budget{config.steps, config.env_steps},
      learning{config.optimizer,
               {config.lr.value(),
                config.decay.value(),
                config.warmup.value(),
                {config.steps.value_or(0), config.env_steps.value_or(0)}},
               config.clip_norm,
               config.has_learners() ? 0.0 : 1.0},
      report_period(0.02 * std::max(1.0, actors() / 64.0)) {
  for (const Slowdown& spell : config.slowdowns) {
    if (spell.worker < actors()) continue;
    throw InputError(fmt::format("--slowdown names actor {}, but the job has {}, numbered from 0",
                                 spell.worker, counted(actors(), "actor")));
  }
}

double RlPlan::most_scored_epsilon() const {
  return epsilon_at(*this, 0.5);
}

rl::Learner::Options RlPlan::learner(int number) const {
  rl::Learner::Options options{.number = number,
                               .learner_ranks = placement.learners(),
                               .actor_ranks = placement.actors,
                               .algorithm = algorithm,
                               .setup = setup,
                               .credits = credits,
                               .max_lag = max_lag,
                               .learning = learning,
                               .sharding = sharding,
                               .budget = budget,
                               .report_period = report_period,
                               .patience = config.worker_patience(),
                               .slowdown = config.learner_slowdown};
  options.setup.seed = stream_key(config.seed, Purpose::shuffle, number, job_info.start.steps);
  return options;
}

rl::Actor::Options RlPlan::actor(int number) const {
  rl::Actor::Options options{.client = {number, sharding, config.worker_patience()},
                             .algorithm = algorithm,
                             .setup = setup,
                             .report_period = report_period,
                             .epsilons = epsilons_of(*this, number),
                             .keeps_statistics = config.normalises(),
                             .declines = participation && algorithm.flow == rl::Flow::on_policy,
                             .budget = budget,
                             .evaluation_episodes = config.evaluation_episodes,
                             .slowdowns = slowdowns_of(config.slowdowns, number)};
  options.setup.seed = stream_key(config.seed, Purpose::actions, number, job_info.start.steps);
  return options;
}

Manifest RlPlan::manifest() const {
  const rl::Spaces& spaces = job_info.spaces;
  return {.settings = config.settings,
          .problem = {spaces.bytes ? Storage::bytes : Storage::floats,
                      spaces.extra > 0 ? model.architecture().input : spaces.observation()},
          .spaces = spaces.describe(),
          .model = {model.torch(), fmt::format("{}", fmt::join(model.architecture().layers, ",")),
                    algorithm.loss},
          .state_names = Optimizer(learning.optimizer).state_names(),
          .positions = {0}};
}

double RlPlan::memory_of(int rank) const {
  const auto real = [](auto count) { return static_cast<double>(count); };
  const double weights = real(sharding.size()) * sizeof(float);
  const double arrays = 1 + real(Optimizer(learning.optimizer).state_names().size());
  const double observation = real(job_info.spaces.observation().size()) * sizeof(float);
  const rl::Rollout::Form& rollout = setup.rollout;
  const double message = real(rollout.bytes(rollout.transitions()));
  const auto network = [&](std::size_t rows, int threads) {
    return real(rows) * observation + model.working_memory(rows, threads);
  };

  double bytes = rank == 0 ? 2 * arrays * weights : 0;
  if (rank < learners()) {
    bytes += 2 * weights + message * (real(credits) * actors() + rollouts_in_batch(*this)) +
             cost.replay_bytes;
    if (job_info.hardware.gpus[rank].uuid.empty())
      bytes += arrays * weights + network(cost.rows, job_info.hardware.threads[rank]);
  }
  if (placement.learning.shard_of(rank))
    bytes += (learners() > 0 ? 1 : arrays + 1) * weights / sharding.shards();
  if (placement.actor_of(rank)) {
    bytes += weights + 2 * message + network(rollout.trajectories, 1);
    if (learners() == 0) bytes += weights + message + network(cost.rows, 1);
  }
  return bytes;
}

std::string RlPlan::banner(const std::vector<Location>& ranks,
                           const std::vector<std::string>& device_notices) const {
  std::set<int> hosts;
  for (const Location& location : ranks) hosts.insert(location.host);
  std::string text = fmt::format("drover {}: {} and {} in {} on {}\n{}", DROVER_VERSION,
                                 counted(learners(), "learner"), counted(actors(), "actor"),
                                 counted(std::ssize(ranks), "rank"),
                                 counted(std::ssize(hosts), "host"), rank_table(*this, ranks));
  for (const std::string& notice : device_notices) text += fmt::format("device   {}\n", notice);
  if (learners() > 1)
    text += fmt::format("reduces  with {}\n", job_info.hardware.nccl.front() ? "NCCL" : "MPI");
  text += fmt::format("env      {}; {}\n", printable(config.env.name), job_info.spaces.describe());
  text += fmt::format("method   {}, with {}\n", config.algorithm, describe_settings(*this));
  if (!algorithm.whole_episodes) {
    const rl::Rollout::Form& rollout = setup.rollout;
    text += fmt::format("rollouts {} of {} on each actor, in {}{}\n",
                        counted(static_cast<std::int64_t>(rollout.steps), "step"),
                        counted(static_cast<std::int64_t>(rollout.trajectories), "environment"),
                        format_bytes(static_cast<double>(rollout.bytes(0))),
                        learners() > 0 ? fmt::format("; dropped past a lag of {}", max_lag) : "");
  }
  if (cost.replay_bytes > 0)
    text += fmt::format("replay   {} on each learner\n", format_bytes(cost.replay_bytes));
  text += fmt::format("model    {}; {}\n", printable(config.model),
                      counted(static_cast<std::int64_t>(model.parameter_count()), "parameter"));
  text +=
      fmt::format("updates  {} for each batch, by {}, until {}\n",
                  format_count(static_cast<std::int64_t>(cost.updates)), learning.optimizer.name,
                  budget.env_steps ? counted(*budget.env_steps, "environment step")
                                   : counted(budget.updates.value(), "update"));
  if (participation) {
    text += fmt::format("selects  {} of {}, by {}\n", participation->participants,
                        counted(actors(), "actor"), participation->selector.name);
  }
  return text + fmt::format("out      {}", printable(config.out.string()));
}

}  // namespace drover
