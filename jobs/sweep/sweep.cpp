#include "drover/jobs/sweep/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <any>
#include <fstream>
#include <numeric>

#include "drover/core/text.h"
#include "drover/core/topology.h"
#include "drover/jobs/resources/cores.h"
#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/sweep/protocol.h"
#include "drover/jobs/sweep/sweep_flags.h"
#include "drover/jobs/sweep/trial_scheduler.h"
#include "drover/ps/net/rendezvous.h"

namespace drover {
namespace {

using RankGroups = std::vector<std::vector<int>>;

/// Host by host, so that few groups span two.
RankGroups group_ranks(const std::vector<Location>& ranks, int size) {
  if (ranks.size() % size != 0) {
    throw InputError(
        fmt::format("{} cannot form groups of {}; launch a multiple of --ranks-per-trial",
                    counted(std::ssize(ranks), "rank"), size));
  }
  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int rank) { return ranks[rank].host; });
  RankGroups groups;
  for (auto first = order.begin(); first != order.end(); first += size)
    groups.emplace_back(first, first + size);
  return groups;
}

/// One rank's way through a sweep. While it is in a trial, that trial's Node serves the sweep's.
class Sweep final : Role {
 public:
  Sweep(Node& node, const SweepConfig& config, const JobContext& context, TrialRunner& runner)
      : node_(node),
        config_(config),
        context_(context),
        runner_(runner),
        groups_(group_ranks(node.transport().locations(), config.ranks_per_trial)),
        rendezvous_(node, kNever),
        hosting_(node, Channel::worker, *this) {
    while (std::ranges::count(groups_[group_], node.rank()) == 0) ++group_;
  }

  void run(const std::vector<std::string>& arguments, SweepOutcome& outcome) {
    if (node_.rank() == 0) {
      node_.run({[&] {
                  scheduler_.emplace(node_, context_.console, config_,
                                     plan_sweep(config_, arguments), groups_);
                }},
                kPatienceWithDisk, "opening --out");
    }
    share_rules(scheduler_ ? scheduler_->record() : SweepRecord());
    resources_ = find_resource_share();
    const std::vector<int> cores = affinity_of(0);
    const bool enough_cores = resources_.cores.count > 1 && cores.size() >= resources_.cores.count;
    const ScopedAffinity affinity(enough_cores ? resources_.cores.part_of(cores)
                                               : std::vector<int>());
    if (enough_cores) resources_.pinned = true;
    node_.serve_pending();  // The others may need what is still to be sent, to get here.
    runner_.join(static_cast<int>(group_),
                 static_cast<int>(std::ranges::find(groups_[group_], node_.rank()) -
                                  groups_[group_].begin()));

    std::optional<Node::Hosting> scheduling;
    if (scheduler_) {
      node_.defer_interrupts();
      scheduling.emplace(node_, Channel::coordinator, *scheduler_);
      scheduler_->begin();
    }
    while (await_trial()) {
      const auto [trial, flags] = std::exchange(next_, std::nullopt).value();
      run_trial(trial, flags);
    }
    if (!scheduler_ || config_.dry_run) return;

    TrialScheduler::Ending ending{};
    node_.run({[&] { ending = scheduler_->conclude(); }}, kPatienceWithDisk, "writing to --out");
    outcome.summary = ending.summary;
    outcome.interrupted = ending.status == Status::interrupted;
    if (ending.error) throw Error(*ending.error);
  }

 private:
  static constexpr Seconds kPatienceWithDisk = 3600;

  /// Returns false once the sweep has ended.
  bool await_trial() {
    constexpr Seconds kSavePeriod = 0.1;
    const auto has_order = [&] { return ended_ || next_; };
    while (!node_.serve_until(has_order, scheduler_ ? node_.clock().now() + kSavePeriod : kNever)) {
      if (scheduler_) scheduler_->save();
    }
    return !ended_;
  }

  void serve_during_trial() {
    node_.serve_pending();
    if (scheduler_) scheduler_->save();
  }

  bool leads_group() const { return groups_[group_].front() == node_.rank(); }

  void share_rules(const SweepRecord& record) {
    const SweepRecord rules{
        .command = record.command, .metric = record.metric, .rungs = record.rungs};
    rules_ = SweepRecord::from_json(rendezvous_.broadcast(rules.json()));
  }

  /// This group's place among those that see the same memory, the same GPUs and the same cores.
  ResourceShare find_resource_share() {
    const auto place_by = [&](const std::string& seen) {
      const std::string mine =
          fmt::format("{} {}", node_.transport().locations()[node_.rank()].host, seen);
      const std::vector<std::string> all = share_texts(rendezvous_, mine, "starting");
      ResourceShare::Place place{0, 0};
      for (std::size_t group = 0; group < groups_.size(); ++group) {
        if (group == group_) place.index = place.count;
        if (std::ranges::any_of(groups_[group], [&](int rank) { return all[rank] == mine; }))
          ++place.count;
      }
      return place;
    };
    return {place_by(""), place_by(environment("CUDA_VISIBLE_DEVICES").value_or("")),
            place_by(format_cores(affinity_of(0))), place_by(read_cgroup_limits().memory_group)};
  }

  void run_trial(std::size_t trial, const Settings& flags) {
    std::ofstream log;
    if (leads_group()) {
      std::error_code ignored;  // The trial itself will say what is wrong with its folder.
      std::filesystem::create_directories(flags.at("out"), ignored);
      log.open(std::filesystem::path(flags.at("out")) / "log.txt", std::ios::app);
    }
    Console console(log, ProgressStyle::lines, {});
    // Rulings pass through rank 0, and a group waits for them.
    const Seconds period = leads_group() ? 2e-3 : std::min(0.05, config_.timeout / 16);
    const auto stopped = [&] { return node_.interrupted() || node_.stop_token().stop_requested(); };
    const auto allows = [&](std::size_t rung, const Summary& so_far) {
      return ask_scheduler({trial, rung}, so_far);
    };
    std::atomic<bool> disk_fault = false;
    const Rungs rungs{rules_.rungs, allows, rules_.metric.name == "train_loss",
                      [&] { disk_fault = true; }};
    const Outcome outcome = runner_.run(rules_.command, flags,
                                        {console,
                                         stopped,
                                         context_.abandon,
                                         "",
                                         {[&] { serve_during_trial(); }, period},
                                         resources_,
                                         rungs,
                                         &cache_});

    const std::optional<Error>& error = outcome.error;
    if (error && (error->kind() == ErrorKind::lost_rank || error->kind() == ErrorKind::dismissed)) {
      throw Error(fmt::format("in {}, whose ranks count from {}: {}", SweepRecord::name_of(trial),
                              node_.transport().describe(groups_[group_].front()), error->what()),
                  error->kind());
    }
    if (!leads_group()) return;
    Standing standing = outcome.summary ? Standing::of(*outcome.summary) : Standing();
    if (error && error->kind() != ErrorKind::interrupted) {
      standing.state = Standing::State::failed;
      standing.error = error->what();
      console.say(fmt::format("error: {}", error->what()));
    }
    node_.send(0,
               wire::TrialEnded{trial, group_, error && error->kind() == ErrorKind::bad_input,
                                error && disk_fault},
               node_.transport().copy_of(standing.json()));
  }

  /// On the trial's coordinator's thread. The sweep's heartbeats bound the wait.
  bool ask_scheduler(wire::AtRung question, const Summary& so_far) {
    const std::uint32_t earlier = rulings_.rings;
    node_.send(0, question, node_.transport().copy_of(Standing::of(so_far).json()));
    while (!node_.clock().wait_until(rulings_, node_.clock().now() + 0.1,
                                     [&] { return rulings_.rings != earlier; })) {
      if (node_.stop_token().stop_requested() || node_.interrupted()) return false;
    }
    return goes_on_;
  }

  void handle(Message message) override {
    if (message.is<wire::RunTrial>()) {
      next_.emplace(message.as<wire::RunTrial>().trial, unpack_settings(message.payload.text()));
    } else if (message.is<wire::Ruling>()) {
      goes_on_ = message.as<wire::Ruling>().goes_on;
      node_.clock().ring(rulings_);
    } else {
      message.as<wire::EndSweep>();
      ended_ = true;
    }
  }

  Node& node_;
  const SweepConfig& config_;
  const JobContext& context_;
  TrialRunner& runner_;
  RankGroups groups_;
  std::size_t group_ = 0;
  std::optional<TrialScheduler> scheduler_;  // On rank 0.
  SweepRecord rules_;                        // Without its trials.
  ResourceShare resources_;
  std::any cache_;
  std::optional<std::pair<std::size_t, Settings>> next_;
  bool ended_ = false;
  std::atomic<bool> goes_on_ = false;
  Bell rulings_;
  Rendezvous rendezvous_;
  Node::Hosting hosting_;
};

}  // namespace

SweepOutcome sweep(Transport& transport, Clock& clock, const SweepConfig& config,
                   const std::vector<std::string>& arguments, const JobContext& context,
                   TrialRunner& runner) {
  const Seconds deadline = clock.now() + config.max_time.value_or(kNever);
  const auto interrupted = [&] {
    return clock.now() > deadline || (context.interrupted && context.interrupted());
  };
  Node node(transport, clock, {config.timeout, interrupted, context.abandon});
  SweepOutcome outcome;
  outcome.error =
      node.conduct([&] { Sweep(node, config, context, runner).run(arguments, outcome); });
  return outcome;
}

}  // namespace drover
