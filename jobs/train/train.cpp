#include "drover/jobs/train/train.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/scheduling.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/resources/hardware.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/runtime/message_peers.h"
#include "drover/jobs/train/banner.h"
#include "drover/jobs/train/coordinator.h"
#include "drover/jobs/train/data_shard.h"
#include "drover/jobs/train/server_role.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/jobs/train/worker_role.h"
#include "drover/ps/net/rendezvous.h"

namespace drover {
namespace {

/// One rank's way through a job. It runs on the service thread, and hands whatever is slow to
/// tasks.
class Job {
 public:
  Job(Node& node, Config config, const JobContext& context)
      : node_(node),
        config_(std::move(config)),
        context_(context),
        folder_(config_.out),
        run_context_{node, context.console, folder_, node.clock().now(), context.rungs},
        rendezvous_(node, config_.stall_timeout),
        placement_(config_.consistency.sync == Sync::allreduce
                       ? workers_only(node.size())
                       : place_ranks(config_.servers, node.transport().locations())),
        worker_(placement_.worker_of(node.rank())) {}

  void run(std::optional<Summary>& summary) {
    const Machine machine = context_.resources.confine(probe_machine());
    memory_ = share_memory(node_, rendezvous_, placement_.workers, machine);
    Inheritance inheritance;
    if (leads())
      node_.run({[&] { inheritance = open_run(); }}, config_.stall_timeout, "opening --out");
    inherit(share_inheritance(rendezvous_, inheritance));
    RankInfo mine;
    {
      MessagePeers peers(node_, placement_.workers);
      node_.run({[&] { mine = load(machine, peers); }}, config_.stall_timeout, "loading its data");
    }
    const std::vector<RankInfo> rank_infos =
        gather_rank_info(rendezvous_, mine, "loading its data");
    JobInfo job_info;
    if (leads()) node_.run({[&] { job_info = establish_job(rank_infos); }});
    const Plan plan(config_, placement_, share_job_info(rendezvous_, job_info));
    if (!config_.dry_run) play_roles(plan, summary);
  }

 private:
  bool leads() const { return node_.rank() == 0; }

  /// On rank 0, before any data is read.
  Inheritance open_run() {
    stored_ = claim_run(run_context_, config_);
    const SelectionRequest& selection = config_.selection;
    if (!selection.profiles.empty())  // Refuses a bad file.
      client_speeds(selection.profiles, selection.partition.clients, 0);

    std::optional<Manifest> source;
    if (stored_) {
      source = stored_->manifest;
    } else if (!config_.init_from.empty()) {
      source = pretrained_manifest(config_.init_from, read_manifest);
    }
    if (!source || !source->spaces.empty()) return {};
    // Other labels would give the rows other hashes, so there is no split to keep.
    return {true, source->problem, source->split == "contents" && !config_.new_head};
  }

  void inherit(Inheritance inheritance) {
    if (!inheritance.found) return;
    config_.data.known = std::move(inheritance.problem);
    config_.data.new_labels = config_.new_head;
    config_.data.holdout.by_contents = inheritance.split_by_contents;
  }

  /// Reads this rank's part of the input.
  RankInfo load(const Machine& machine, Peers& peers) {
    if (!worker_) return {machine};
    VisibleGpus gpus = context_.resources.confine(find_gpus(config_.gpu.device));
    Share share{static_cast<std::size_t>(*worker_), placement_.workers.size(), memory_,
                node_.stop_token()};
    share.peers = &peers;
    auto [rows, info] = context_.cache != nullptr ? context_.cache->load(config_, share)
                                                  : load_data_shard(config_, share);
    data_ = std::move(rows);
    info.machine = machine;
    info.gpus = std::move(gpus);
    return info;
  }

  /// On rank 0: puts the surveys together, refuses a job that cannot run, and briefs the user.
  JobInfo establish_job(const std::vector<RankInfo>& rank_infos) {
    const std::vector<Location>& ranks = node_.transport().locations();
    JobInfo job_info = pool_data(rank_infos);
    Config asked = config_;
    const bool table = uses_table(config_, job_info.problem);
    if (table) asked.gpu.prefer_cpu();
    // By default a host's GPUs form a group, which would leave little to choose from.
    if (table || config_.tolerate_failures ||
        (config_.selection.takes_turns() && !config_.chose("group-size")))
      asked.groups.size = 1;
    Allotment allotment =
        allot_hardware(asked, placement_, ranks, rank_infos, context_.unbinding_advice);
    if (asked.gpu.device != config_.gpu.device)
      allotment.notices.emplace_back(
          "cpu, because a table's step is mostly lookups; --device cuda overrules that");
    job_info.hardware = allotment.hardware;
    Plan plan(config_, placement_, std::move(job_info));
    if (stored_) require_same_run(stored_->manifest, plan);
    const Footprint footprint = estimate_footprint(plan, ranks, rank_infos);

    Console& console = context_.console;
    if (!config_.dry_run) require_memory(plan, footprint, ranks, rank_infos);
    console.say(banner(plan, footprint, ranks, rank_infos, allotment.notices));
    if (std::ranges::any_of(rank_infos, &RankInfo::streams))
      console.say("the data is larger than --max-data-memory, and streams from disk");
    for (const std::string& warning : allotment.warnings) console.warn(warning);
    for (const std::string& warning : pool_warnings(rank_infos)) console.warn(warning);
    if (config_.dry_run) require_memory(plan, footprint, ranks, rank_infos);
    if (plan.table) plan.job_info.table_limits = limit_tables(plan, footprint, ranks, rank_infos);
    if (!stored_) return plan.job_info;

    console.say(fmt::format("resuming at step {}, epoch {:.2f}",
                            format_count(stored_->manifest.progress.steps),
                            plan.epochs_at(stored_->manifest.progress)));
    if (const auto positions = resumable_positions(stored_->manifest, plan)) {
      plan.job_info.positions = *positions;
    } else {
      console.warn(
          "the number of workers, or how they go through the data, has changed, so each worker's "
          "own state, "
          "such as its place in its data, is reset; the model, the optimizer and the progress are "
          "kept");
    }
    return plan.job_info;
  }

  JobInfo pool_data(const std::vector<RankInfo>& rank_infos) const {
    const std::size_t clients = config_.selection.partition.clients;
    JobInfo job_info{
        .client_rows = std::vector<std::size_t>(clients),
        .positions = std::vector<std::int64_t>(clients > 0 ? clients : placement_.workers.size())};
    const RankInfo& first = rank_infos[placement_.workers.front()];
    Profiles data = first.profiles;
    LabelCounts test_labels;
    for (const int rank : placement_.workers) {
      for (const auto& [label, rows] : rank_infos[rank].test_labels) test_labels[label] += rows;
      job_info.fingerprint += rank_infos[rank].fingerprint;
      job_info.rows.push_back(rank_infos[rank].profiles.train.rows);
      for (const auto& [client, rows] : rank_infos[rank].client_rows)
        job_info.client_rows.at(client) = rows;
      if (rank != placement_.workers.front()) data += rank_infos[rank].profiles;
    }
    job_info.problem = decide_problem(config_, data, first.schema, context_.console);
    job_info.test_rows = data.test.rows;
    job_info.validation_rows = data.validation.rows;
    job_info.imbalanced = is_imbalanced(test_labels);
    job_info.train_targets = data.train.targets;
    job_info.test_targets = data.test.targets;
    job_info.mean_squared_row =
        job_info.problem.channels.empty()
            ? data.train.squared_inputs / static_cast<double>(data.train.rows)
            : static_cast<double>(job_info.problem.shape.size());
    return job_info;
  }

  void play_roles(const Plan& plan, std::optional<Summary>& summary) {
    const ScopedAffinity affinity(worker_ ? plan.job_info.hardware.own_cores[*worker_]
                                          : std::vector<int>());
    const ScopedPromptWakeUps prompt;
    const std::span<std::byte> window =
        node_.open_window(worker_ ? WorkerRole::window_bytes(plan) : 0);
    std::vector<std::function<void()>> tasks;

    const std::optional<int> shard = placement_.shard_of(node_.rank());
    const std::unique_ptr<Server> server =
        shard && !plan.replicated ? make_server(node_, plan, *shard) : nullptr;
    DeviceContext device_context =
        open_device(node_, rendezvous_, config_, placement_, plan.job_info.hardware, window);
    std::optional<WorkerRole> worker;
    if (worker_) {
      worker.emplace(node_, plan, *worker_, std::move(device_context), window, std::move(data_),
                     memory_);
      tasks.emplace_back([&] { worker->run(); });
    }
    rendezvous_.gather({}, "allocating memory");

    if (leads()) {
      lead(plan, tasks, summary);
    } else {
      run_in_open_folder(node_, std::move(tasks));
    }
    rendezvous_.broadcast({});  // Until here, a server has requests to answer.
  }

  void lead(const Plan& plan, std::vector<std::function<void()>> tasks,
            std::optional<Summary>& summary) {
    StartingPoint start;
    node_.run({[&] { start = find_starting_point(plan, stored_); }}, config_.stall_timeout,
              "reading the checkpoint");
    Coordinator coordinator(run_context_, plan, std::move(start));
    node_.can_spare(plan.spare_ranks());
    coordinate(node_, coordinator, std::move(tasks), config_.stall_timeout, summary);
  }

  Node& node_;
  Config config_;
  const JobContext& context_;
  RunFolder folder_;
  RunContext run_context_;
  Rendezvous rendezvous_;
  Placement placement_;
  std::optional<int> worker_;
  double memory_ = 0;  // Bytes for its data.
  SharedSplits data_;
  std::optional<StoredRun> stored_;  // On rank 0, of the run that is resumed.
};

}  // namespace

Outcome train(Transport& transport, Clock& clock, const Config& config, const JobContext& context) {
  return run_job<Job>(transport, clock, config, context);
}

}  // namespace drover
