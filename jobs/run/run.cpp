#include "drover/jobs/run/run.h"

#include <fmt/format.h>

#include <memory>
#include <utility>

#include "drover/jobs/checkpoint/sameness.h"
#include "drover/jobs/checkpoint/shard_checkpointer.h"
#include "drover/jobs/resources/hardware.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/run/run_coordinator.h"
#include "drover/jobs/run/run_flags.h"
#include "drover/jobs/run/script_environment.h"
#include "drover/ps/server/embedding_store.h"
#include "drover/ps/server/grouped_store.h"
#include "drover/ps/server/server.h"
#include "drover/workers/external/external_worker.h"

namespace drover {
namespace {

class ScriptJob final : public TrainingJob {
 public:
  ScriptJob(Node& node, const RunConfig& config, const JobContext& context)
      : TrainingJob(node, config, context,
                    place_ranks(config.servers, node.transport().locations()), kStarting),
        config_(config) {}

 private:
  static constexpr std::string_view kStarting =
      "waiting for its script to make a drover.torch.Worker";

  const std::vector<Location>& ranks() const { return node_.transport().locations(); }

  /// A script must be told of its hardware as it starts, so that is shared out first.
  RankInfo prepare(const Inheritance& /*inheritance*/) override {
    RankInfo mine{context_.resources.confine(probe_machine())};
    if (worker_)
      node_.run({[&] { mine.gpus = own_gpus(); }}, config_.stall_timeout, "finding its GPUs");
    const std::vector<RankInfo> rank_infos = gather_rank_info(rendezvous_, mine, "starting");
    if (node_.rank() == 0) {
      GroupRequest groups = config_.groups;
      // By default a host's GPUs form a group, which would leave little to choose from.
      if (config_.selection.takes_turns() && !config_.chose("group-size")) groups.size = 1;
      allotment_ = allot_hardware(config_, groups, placement_, ranks(), rank_infos,
                                  context_.unbinding_advice);
    }
    const Hardware hardware = share_job_info(rendezvous_, {allotment_.hardware}).hardware;
    const Team team(config_, placement_, hardware);
    const bool hosts_group =
        worker_ && team.groups.around(*worker_).size() > 1 && team.groups.member_of(*worker_) == 0;
    const std::vector<std::string> ports =
        share_texts(rendezvous_, hosts_group ? find_free_port() : "", "starting");
    if (!worker_) return mine;

    const int group = team.groups.group_of(*worker_);
    const Child::Options script{.command = config_.command,
                                .title = fmt::format("the script of worker {} ({})", *worker_,
                                                     node_.transport().describe(node_.rank())),
                                .variables = script_environment(
                                    config_, team, hardware, ranks(), *worker_,
                                    !mine.gpus.visible.empty(), ports[team.leader_rank(group)])};
    script_.emplace(node_, ExternalWorker::Options{*worker_, group, script, config_.steps_locally(),
                                                   slowdowns_of(config_.slowdowns, *worker_)});
    const ScopedAffinity affinity(hardware.own_cores[*worker_]);
    node_.run({[&] { mine.module = script_->start(); }}, config_.stall_timeout, kStarting);
    return mine;
  }

  JobInfo establish(const std::vector<RankInfo>& rank_infos) override {
    const int first = placement_.workers.front();
    const RunPlan plan(config_, placement_,
                       {.hardware = allotment_.hardware, .module = rank_infos[first].module});
    for (const int rank : placement_.workers) {
      const auto difference = plan.module.difference(Module(rank_infos[rank].module));
      if (!difference) continue;
      throw InputError(
          fmt::format("the workers' models differ: where {} has {}, {} has {}; make the same model "
                      "on every worker",
                      node_.transport().describe(first), difference->first,
                      node_.transport().describe(rank), difference->second));
    }
    if (stored_) require_same_run(*stored_, plan);

    Console& console = context_.console;
    console.say(plan.banner(ranks(), rank_infos, allotment_.notices));
    for (const std::string& warning : allotment_.warnings) console.warn(warning);
    require_room(plan.memory(node_.size()), ranks(), rank_infos, plan.module.describe());
    if (stored_) {
      console.say(
          fmt::format("resuming at step {}{}", format_count(stored_->manifest.progress.steps),
                      config_.steps_locally() ? "; the scripts' own optimizers start afresh" : ""));
    }
    return plan.job_info;
  }

  static void require_same_run(const StoredRun& stored, const RunPlan& plan) {
    const Sameness same(plan.config.out);
    const auto pushes = [](bool moves) { return moves ? "the move of local steps" : "a gradient"; };
    same.require("push", pushes(chosen(stored.manifest.settings, "local-steps")),
                 pushes(plan.config.steps_locally()));
    ModuleArchive::require_same_module(stored.path, plan);
    same.require_optimizer(stored.manifest, plan.learning.optimizer.name, plan.state_names);
  }

  std::size_t slice_of(const RunPlan& plan) const {
    return slice_length(plan.sharding, plan.learning, config_.consistency.sync);
  }

  /// To a server, each group is one worker, and the coordinator says who pushes when.
  std::unique_ptr<Server> make_server(const RunPlan& plan, int shard,
                                      ShardCheckpointer::Stores& made) {
    const Groups pushers = Groups::alone(plan.groups.size());
    const DenseStore::Options options{shard,
                                      plan.sharding,
                                      plan.learning,
                                      pushers,
                                      config_.compression,
                                      false,
                                      plan.job_info.hardware.servers.at(shard).threads};
    std::vector<GroupedStore::Tensor> tensors;
    for (const ModuleTensor& tensor : plan.module.tensors) {
      if (tensor.role == ModuleTensor::Role::trained)
        tensors.push_back({tensor.floats(), tensor.group});
    }
    std::unique_ptr<DenseStore> dense =
        config_.steps_locally()
            ? std::make_unique<DenseStore>(node_, options)
            : std::make_unique<GroupedStore>(node_, options, std::move(tensors));
    made.dense = &dense->shard();
    std::unique_ptr<Store> store = std::move(dense);
    if (!plan.module.embeddings.empty()) {
      auto both = std::make_unique<EmbeddingStore>(node_, std::move(store),
                                                   plan.tables(shard, memory_), pushers.size());
      for (std::size_t i = 0; i < plan.module.embeddings.size(); ++i)
        made.tables.push_back(&both->table(i));
      store = std::move(both);
    }
    return std::make_unique<Server>(
        node_,
        Server::Options{shard, plan.sharding.ranks(), config_.consistency, pushers,
                        plan.learning.clip_norm > 0, plan.at_once(), slice_of(plan) > 0},
        std::move(store));
  }

  StartingPoint find_start(const RunPlan& plan) const {
    StartingPoint start{plan.manifest()};
    if (!stored_) return start;
    const Settings settings = start.manifest.settings;
    start = {.manifest = stored_->manifest, .resumed_from = stored_->path};
    start.read(config_, nullptr, 0, {});
    if (setting(start.manifest.settings, "select") != setting(settings, "select"))
      start.selector.clear();
    start.manifest.settings = settings;
    return start;
  }

  void play(JobInfo job_info) override {
    const RunPlan plan(config_, placement_, std::move(job_info));
    if (!plan.module.embeddings.empty())
      memory_ = share_memory(node_, rendezvous_, placement_.servers,
                             context_.resources.confine(probe_machine()));
    const bool leads = worker_ && plan.groups.member_of(*worker_) == 0;
    const std::span<std::byte> window =
        node_.open_window(leads ? plan.module.window_bytes : 0, true);
    const std::optional<int> shard = placement_.shard_of(node_.rank());
    ShardCheckpointer::Stores stores;
    const std::unique_ptr<Server> server = shard ? make_server(plan, *shard, stores) : nullptr;
    std::optional<ShardCheckpointer> checkpointer;
    if (shard) checkpointer.emplace(node_, plan.sharded_model(), *shard, stores);

    Tasks tasks;
    if (leads) {
      script_.value().lead(window, {.worker = plan.groups.group_of(*worker_),
                                    .sharding = plan.sharding,
                                    .patience = config_.worker_patience(),
                                    .compression = config_.compression,
                                    .clip_norm = plan.in_rounds() ? 0 : plan.learning.clip_norm,
                                    .slice = slice_of(plan)});
    }
    if (script_) {
      node_.run({[&] { script_->welcome(); }}, config_.stall_timeout,
                "sharing its window with its script");
      tasks.emplace_back([&] { script_->run(); });
    }
    run_roles({std::move(tasks),
               {},
               [&] { return find_start(plan); },
               [&](StartingPoint start) {
                 return std::make_unique<RunCoordinator>(run_context_, plan, std::move(start));
               },
               "ending its script"});
  }

  const RunConfig& config_;
  Allotment allotment_;  // On rank 0.
  double memory_ = 0;    // A server's share of what is free once the scripts have started.
  std::optional<ExternalWorker> script_;
};

}  // namespace

JobKind script_job() {
  return {
      "Train the model of a PyTorch script",
      "[FLAGS] -- COMMAND...",
      []() -> const Flags& { return run_flags(); },
      read_script_settings,
      refuse_script_conflicts,
      [](Transport& transport, Clock& clock, const Settings& settings, const JobContext& context) {
        return run_job<ScriptJob>(transport, clock, run_flags().configure(settings), context);
      }};
}

}  // namespace drover
