#include "drover/jobs/tasks/tasks.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/text.h"
#include "drover/jobs/lifecycle/training_job.h"
#include "drover/jobs/tasks/task_coordinator.h"
#include "drover/jobs/tasks/tasks_flags.h"
#include "drover/jobs/tasks/value_copier.h"

namespace drover::tasks {
namespace {

std::string banner(const TasksConfig& config, const std::vector<HostInfo>& hosts) {
  constexpr std::size_t kMostListed = 4;
  std::string text;
  for (const HostInfo& host : std::span(hosts).first(
           config.dry_run ? hosts.size() : std::min(hosts.size(), kMostListed))) {
    text += fmt::format("host     {}: {} and {}; {} for values\n", printable(host.name),
                        counted(host.cpus, "CPU"), counted(std::ssize(host.gpus), "GPU"),
                        format_bytes(static_cast<double>(host.store_bytes)));
  }
  if (!config.dry_run && hosts.size() > kMostListed)
    text += fmt::format("         and {} more\n", hosts.size() - kMostListed);
  return text + fmt::format("script   {}\nout      {}", printable(command_text(config.settings)),
                            printable(config.out.string()));
}

/// One rank's way through the job.
class TasksJob {
 public:
  TasksJob(Node& node, const TasksConfig& config, const JobContext& context)
      : node_(node),
        config_(config),
        context_(context),
        rendezvous_(node, std::max(config.stall_timeout, config.timeout)) {}

  void run(std::optional<Summary>& summary) {
    const std::vector<int> cores = meet();
    if (config_.dry_run) return;
    if (node_.transport().locations()[node_.rank()].host != node_.rank()) {
      rendezvous_.gather({}, kPreparing);
      return;
    }
    const ScopedAffinity affinity(cores);
    serve_host(summary);
  }

 private:
  static constexpr std::string_view kPreparing = "making its spill file";

  /// Returns the cores of this rank's host.
  std::vector<int> meet() {
    RankInfo mine{context_.resources.confine(probe_machine())};
    node_.run({[&] { mine.gpus = find_gpus(config_.gpu.device); }}, config_.timeout,
              "finding its GPUs");
    mine.gpus.visible = context_.resources.gpus.part_of(mine.gpus.visible);
    const std::vector<Location>& ranks = node_.transport().locations();
    const std::vector<RankInfo> rank_infos = gather_rank_info(rendezvous_, mine, "starting");
    Hardware hardware;
    if (node_.rank() == 0) {
      hosts_ = describe_hosts(config_, ranks, rank_infos);
      context_.console.say(banner(config_, hosts_));
      warn_of_hidden_gpus(rank_infos);
      hardware.own_cores.resize(ranks.size());
      for (const HostInfo& host : hosts_) hardware.own_cores[host.agent_rank] = host.cores;
    }
    return share_job_info(rendezvous_, {hardware}).hardware.own_cores.at(node_.rank());
  }

  void warn_of_hidden_gpus(const std::vector<RankInfo>& rank_infos) const {
    for (int rank = 0; rank < node_.size(); ++rank) {
      const std::vector<GpuInfo>& agents =
          rank_infos[node_.transport().locations()[rank].host].gpus.visible;
      for (const GpuInfo& gpu : rank_infos[rank].gpus.visible) {
        if (std::ranges::count(agents, gpu.uuid, &GpuInfo::uuid) > 0) continue;
        return context_.console.warn(
            fmt::format("{} sees a GPU that its host's first rank does not, so no task can use it; "
                        "give srun --gpus-per-node, and not --gpus-per-task",
                        node_.transport().describe(rank)));
      }
    }
  }

  void serve_host(std::optional<Summary>& summary) {
    const ValueFiles files(config_.spill_folder.empty()
                               ? std::filesystem::path(environment("TMPDIR").value_or("/tmp"))
                               : config_.spill_folder);
    ValueCopier copier(node_, files);
    Agent agent(node_, files);
    rendezvous_.gather({}, kPreparing);
    std::optional<TaskCoordinator> coordinator;
    if (node_.rank() == 0) {
      node_.run({[&] { coordinator.emplace(node_, config_, context_, hosts_, agent); }}, kNever);
      node_.defer_interrupts();
    }
    const auto work = [&] {
      coordinator ? coordinator->run(summary) : relay(agent);
      copier.dismiss();
    };
    node_.run({work, [&] { copier.run(); }});
  }

  /// On the other hosts.
  void relay(Agent& agent) {
    bool dismissed = false;
    const Agent::Receiver receive = [&](Message message) {
      if (message.header.kind.channel == Channel::coordinator)
        return node_.post(kCoordinatorRank, std::move(message));
      dismissed = message.is<wire::Dismiss>();
      if (!dismissed) agent.obey(message);
    };
    while (!dismissed) agent.poll(receive);
    agent.stop_all();
  }

  Node& node_;
  const TasksConfig& config_;
  const JobContext& context_;
  Rendezvous rendezvous_;
  std::vector<HostInfo> hosts_;  // On rank 0.
};

}  // namespace
}  // namespace drover::tasks

namespace drover {

JobKind tasks_job() {
  return {
      "Run a script's remote functions, actors and map-reduce",
      "[FLAGS] -- COMMAND...",
      []() -> const Flags& { return tasks::tasks_flags(); },
      tasks::read_tasks_settings,
      tasks::refuse_tasks_conflicts,
      [](Transport& transport, Clock& clock, const Settings& settings, const JobContext& context) {
        return run_job<tasks::TasksJob>(transport, clock, tasks::tasks_flags().configure(settings),
                                        context);
      }};
}

}  // namespace drover
