#include "drover/jobs/train/train.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/text.h"
#include "drover/jobs/resources/hardware.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/runtime/message_peers.h"
#include "drover/jobs/train/banner.h"
#include "drover/jobs/train/data_shard.h"
#include "drover/jobs/train/resume.h"
#include "drover/jobs/train/server_role.h"
#include "drover/jobs/train/train_conflicts.h"
#include "drover/jobs/train/train_coordinator.h"
#include "drover/jobs/train/train_flags.h"
#include "drover/jobs/train/train_settings.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/jobs/train/worker_role.h"
#include "drover/ps/net/rendezvous.h"

namespace drover {
namespace {

Placement place(const TrainConfig& config, const Node& node) {
  return config.consistency.sync == Sync::allreduce
             ? workers_only(node.size())
             : place_ranks(config.servers, node.transport().locations());
}

class TrainJob final : public TrainingJob {
 public:
  TrainJob(Node& node, const TrainConfig& config, const JobContext& context)
      : TrainingJob(node, config, context, place(config, node), kLoading),
        config_(config),
        disk_cache_(worker_.value_or(-1)) {}

 private:
  static constexpr std::string_view kLoading = "loading its data";

  RankInfo prepare(const Inheritance& inheritance) override {
    inherits_ = inheritance.found || !config_.init_from.empty();
    if (inheritance.found) {
      config_.data.known = inheritance.problem;
      config_.data.new_labels = config_.new_head;
      config_.data.holdout.by_contents = inheritance.split_by_contents;
    }
    const Machine machine = context_.resources.confine(probe_machine());
    memory_ = share_memory(node_, rendezvous_, placement_.workers, machine);
    RankInfo mine;
    MessagePeers peers(node_, placement_.workers);
    node_.run({[&] { mine = load(machine, peers); }}, config_.stall_timeout, kLoading);
    return mine;
  }

  DataShardCache& cache() const {
    if (std::any_cast<DataShardCache>(context_.cache) == nullptr)
      *context_.cache = DataShardCache();
    return std::any_cast<DataShardCache&>(*context_.cache);
  }

  /// Reads this rank's part of the input.
  RankInfo load(const Machine& machine, Peers& peers) {
    if (!worker_) return {machine};
    VisibleGpus gpus = own_gpus();
    Share share{static_cast<std::size_t>(*worker_), placement_.workers.size(), memory_,
                node_.stop_token()};
    share.peers = &peers;
    auto [rows, info] = context_.cache != nullptr ? cache().load(config_, share)
                                                  : load_data_shard(config_, share, &disk_cache_);
    data_ = std::move(rows);
    info.machine = machine;
    info.gpus = std::move(gpus);
    return info;
  }

  JobInfo establish(const std::vector<RankInfo>& rank_infos) override {
    const std::vector<Location>& ranks = node_.transport().locations();
    JobInfo job_info = pool_data(rank_infos);
    TrainConfig asked = config_;
    const bool table = uses_table(config_, job_info.problem);
    if (table) asked.gpu.prefer_cpu(), asked.server_threads = 1;
    // Idle threads would spin on the cores that a table's servers need.
    if (table && !config_.chose("threads") && mlp_of(config_.model).empty()) asked.threads = 1;
    // By default a host's GPUs form a group, which would leave little to choose from.
    if (table || config_.tolerate_failures ||
        (config_.selection.takes_turns() && !config_.chose("group-size")))
      asked.groups.size = 1;
    if (config_.consistency.sync == Sync::allreduce) asked.groups = {.size = node_.size()};
    Allotment allotment = allot_hardware(asked, asked.groups, placement_, ranks, rank_infos,
                                         context_.unbinding_advice);
    if (asked.gpu.device != config_.gpu.device)
      allotment.notices.emplace_back(
          "cpu, because a table's step is mostly lookups; --device cuda overrules that");
    job_info.hardware = allotment.hardware;
    Plan plan(config_, placement_, std::move(job_info));
    if (stored_) require_same_run(stored_->manifest, plan);
    allotment.warn_of_missing_cudnn(plan.model && plan.model->convolves());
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
    double stored_values = 0;
    for (const int rank : placement_.workers) {
      for (const auto& [label, rows] : rank_infos[rank].test_labels) test_labels[label] += rows;
      job_info.mean_squared_value += rank_infos[rank].squared_values;
      stored_values += rank_infos[rank].stored_values;
      job_info.fingerprint += rank_infos[rank].fingerprint;
      job_info.rows.push_back(rank_infos[rank].profiles.train.rows);
      for (const auto& [client, rows] : rank_infos[rank].client_rows)
        job_info.client_rows.at(client) = rows;
      if (rank != placement_.workers.front()) data += rank_infos[rank].profiles;
    }
    job_info.problem = decide_problem(config_, data, first.schema, context_.console);
    job_info.mean_squared_value /= std::max(1.0, stored_values);
    job_info.noise = first.noise;
    job_info.test_rows = data.test.rows;
    job_info.validation_rows = data.validation.rows;
    job_info.imbalanced = is_imbalanced(test_labels);
    job_info.train_targets = data.train.targets.at(0);
    if (data.test.rows > 0) job_info.test_targets = data.test.targets.at(0);
    job_info.main_effects = data.train.main_effects / static_cast<double>(data.train.rows);
    job_info.mean_squared_row =
        job_info.problem.channels.empty()
            ? data.train.squared_inputs / static_cast<double>(data.train.rows)
            : static_cast<double>(job_info.problem.shape.size());
    return job_info;
  }

  void play(JobInfo job_info) override {
    const Plan plan(config_, placement_, std::move(job_info));
    const std::span<std::byte> window =
        node_.open_window(worker_ ? WorkerRole::window_bytes(plan) : 0);
    Tasks tasks;

    const std::optional<int> shard = placement_.shard_of(node_.rank());
    std::optional<ServerRole> server;
    if (shard && !plan.replicated) server.emplace(node_, plan, *shard);
    DeviceContext device_context =
        open_device(node_, rendezvous_, config_, placement_, plan.job_info.hardware, window,
                    config_.consistency.sync == Sync::allreduce);
    std::optional<WorkerRole> worker;
    if (worker_) {
      worker.emplace(node_, plan, *worker_, std::move(device_context), window, std::move(data_),
                     memory_);
      tasks.emplace_back([&] { worker->run(); });
    }
    const std::string centres = config_.clusters && !inherits_ ? choose_centres(worker) : "";
    const auto find_start = [&] {
      StartingPoint start = find_starting_point(plan, stored_);
      if (!centres.empty())
        centres.copy(reinterpret_cast<char*>(start.arrays[0].data()), centres.size());
      return start;
    };
    run_roles({std::move(tasks), plan.spare_ranks(), find_start, [&](StartingPoint start) {
                 return std::make_unique<TrainCoordinator>(run_context_, plan, std::move(start));
               }});
    disk_cache_.discard();
  }

  /// Gives rank 0 the bytes of k-means' first centres.
  std::string choose_centres(std::optional<WorkerRole>& worker) {
    constexpr std::string_view kChoosing = "choosing the first centres";
    MessagePeers peers(node_, placement_.workers);
    std::vector<float> centres;
    if (worker)
      node_.run({[&] { centres = worker->choose_first_centres(peers); }}, config_.stall_timeout,
                kChoosing);
    if (worker_ != 0) centres.clear();
    std::vector<std::string> all = rendezvous_.gather(
        {reinterpret_cast<const char*>(centres.data()), std::span(centres).size_bytes()},
        kChoosing);
    return all.empty() ? "" : std::move(all[placement_.workers.front()]);
  }

  TrainConfig config_;
  bool inherits_ = false;  // The model's weights, from a checkpoint.
  DiskCache disk_cache_;
  double memory_ = 0;  // Bytes for its data.
  SharedSplits data_;
};

}  // namespace

Outcome train(Transport& transport, Clock& clock, const TrainConfig& config,
              const JobContext& context) {
  return run_job<TrainJob>(transport, clock, config, context);
}

JobKind train_job() {
  return {
      "Train a model",
      "--data PATH [FLAGS]",
      []() -> const Flags& { return train_flags(); },
      read_train_settings,
      [](const Settings& given, const Settings& settings) {
        refuse_conflicts(given, train_flags().configure(settings));
      },
      [](Transport& transport, Clock& clock, const Settings& settings, const JobContext& context) {
        return train(transport, clock, train_flags().configure(settings), context);
      }};
}

}  // namespace drover
