#include "drover/jobs/rl/rl_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "drover/core/random.h"
#include "drover/jobs/rl/defaults.h"
#include "drover/rl/algorithms/algorithms.h"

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
  return static_cast<double>(plan.config.batch) / static_cast<double>(plan.rollout.trajectories);
}

/// An actor's share of the queue, and one more to play meanwhile.
std::size_t plan_credits(const RlPlan& plan) {
  return 1 + std::llround(
                 std::ceil(plan.config.queue * rollouts_in_batch(plan) / playing_at_once(plan)));
}

/// Well above the lag of a full queue, so that only a slow actor's rollouts are dropped.
std::int64_t usual_max_lag(const RlPlan& plan) {
  const double full_queue =
      static_cast<double>(plan.credits) * playing_at_once(plan) / rollouts_in_batch(plan);
  return std::max<std::int64_t>(32, std::llround(4 * full_queue));
}

std::int64_t plan_last_step(const RlPlan& plan) {
  constexpr std::int64_t kFar = std::int64_t{1} << 62U;
  const Progress start = plan.job_info.start;
  const std::optional<std::int64_t> env_steps = plan.config.env_steps;
  const std::int64_t left = std::max<std::int64_t>(0, env_steps.value_or(0) - start.samples);
  return std::min(plan.config.steps.value_or(kFar),
                  env_steps ? start.steps + ceil_div(left, plan.steps_per_update) : kFar);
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
      config(suit_to(asked, job_info.spaces)),
      placement(std::move(roles)),
      model(rl::design_policy(config.model, job_info.spaces, config.bias)),
      sharding(model.size(), placement.learning.servers),
      rollout{job_info.spaces, config.env.count, config.unroll},
      participation(plan_participation(config, placement.actors.size())),
      steps_per_update(learners() * config.batch * static_cast<std::int64_t>(rollout.steps)),
      credits(plan_credits(*this)),
      max_lag(config.max_lag.value_or(usual_max_lag(*this))),
      last_step(plan_last_step(*this)),
      learning{config.optimizer,
               {config.lr.value(),
                config.decay.value(),
                config.warmup.value(),
                {last_step, config.env_steps.value_or(0)}},
               config.clip_norm},
      report_period(0.02 * std::max(1.0, actors() / 64.0)) {
  for (const Slowdown& spell : config.slowdowns) {
    if (spell.worker < actors()) continue;
    throw InputError(fmt::format("--slowdown names actor {}, but the job has {}, numbered from 0",
                                 spell.worker, counted(actors(), "actor")));
  }
}

rl::Learner::Options RlPlan::learner(int number) const {
  const auto real = [](double x) { return static_cast<float>(x); };
  rl::RewardShaping rewards{.scale = real(config.reward_scale)};
  if (config.reward_clip > 0) rewards.clip = real(config.reward_clip);
  return {.number = number,
          .learner_ranks = placement.learners(),
          .actor_ranks = placement.actors,
          .rollout = rollout,
          .batch = static_cast<std::size_t>(config.batch),
          .credits = credits,
          .max_lag = max_lag,
          .architecture = model.architecture(),
          .objective = {rl::algorithms().at("impala"),
                        {real(config.gamma), real(config.rho_bar), real(config.c_bar),
                         real(config.baseline_cost), real(config.entropy_cost)}},
          .rewards = rewards,
          .learning = learning,
          .sharding = sharding,
          .last_step = last_step,
          .report_period = report_period,
          .patience = config.worker_patience(),
          .slowdown = config.learner_slowdown};
}

rl::Actor::Options RlPlan::actor(int number) const {
  return {.client = {number, sharding, config.worker_patience()},
          .form = rollout,
          .runner = {model.architecture(), rollout.trajectories,
                     stream_key(config.seed, Purpose::actions, number, job_info.start.steps)},
          .report_period = report_period,
          .slowdowns = slowdowns_of(config.slowdowns, number)};
}

Manifest RlPlan::manifest() const {
  const rl::Spaces& spaces = job_info.spaces;
  return {.settings = config.settings,
          .problem = {spaces.bytes ? Storage::bytes : Storage::floats, spaces.observation()},
          .spaces = spaces.describe(),
          .model = {model.torch(), fmt::format("{}", fmt::join(model.architecture().layers, ",")),
                    "vtrace"},
          .state_names = Optimizer(learning.optimizer).state_names(),
          .positions = {0}};
}

double RlPlan::memory_of(int rank) const {
  const auto real = [](auto count) { return static_cast<double>(count); };
  const double weights = real(sharding.size()) * sizeof(float);
  const double arrays = 1 + real(Optimizer(learning.optimizer).state_names().size());
  const double observation = real(job_info.spaces.observation().size()) * sizeof(float);
  const double message = real(rollout.bytes(rollout.transitions()));
  double bytes = rank == 0 ? 2 * arrays * weights : 0;
  if (rank < learners()) {
    const std::size_t rows = config.batch * (rollout.steps + 1);
    bytes += 2 * weights + message * (real(credits) * actors() + rollouts_in_batch(*this));
    if (job_info.hardware.gpus[rank].uuid.empty()) {
      bytes += arrays * weights + real(rows) * observation +
               model.working_memory(rows, job_info.hardware.threads[rank]);
    }
  }
  if (placement.learning.shard_of(rank)) bytes += weights / sharding.shards();
  if (placement.actor_of(rank)) {
    bytes += weights + 2 * message + real(rollout.trajectories) * observation +
             model.working_memory(rollout.trajectories, 1);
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
  text += fmt::format("rollouts {} of {} on each actor, in {}; dropped past a lag of {}\n",
                      counted(static_cast<std::int64_t>(rollout.steps), "step"),
                      counted(static_cast<std::int64_t>(rollout.trajectories), "environment"),
                      format_bytes(static_cast<double>(rollout.bytes(0))), max_lag);
  text += fmt::format("model    {}; {}\n", printable(config.model),
                      counted(static_cast<std::int64_t>(model.parameter_count()), "parameter"));
  text +=
      fmt::format("updates  {} of {} each; {}, lr {:g}\n", format_count(last_step),
                  counted(steps_per_update, "step"), learning.optimizer.name, learning.schedule.lr);
  if (participation) {
    text += fmt::format("selects  {} of {}, by {}\n", participation->participants,
                        counted(actors(), "actor"), participation->selector.name);
  }
  return text + fmt::format("out      {}", printable(config.out.string()));
}

}  // namespace drover
