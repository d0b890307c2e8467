#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint_manager.h"
#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/resources/hardware.h"

namespace drover {

/// Directs a job from rank 0. It is made on the service thread, and called from tasks.
class Coordinator : Immovable {
 public:
  virtual ~Coordinator() = default;

  /// Writes the first checkpoint.
  virtual void open_folder() = 0;
  /// Returns with the other ranks dismissed, and the checkpoint, metrics and summary on disk.
  virtual Summary run() = 0;
  /// After `run` has thrown: writes the metrics and the summary, and leaves the checkpoint alone.
  virtual Summary record_failure(const Error& error) = 0;
};

/// One rank's way through a job that trains: it claims the run folder, resumes, agrees on a plan,
/// runs its roles, and records how the job ended. A kind of job fills in the three steps below.
class TrainingJob : Immovable {
 public:
  virtual ~TrainingJob() = default;

  /// On the service thread, which hands whatever is slow to tasks.
  void run(std::optional<Summary>& summary);

 protected:
  using Tasks = std::vector<std::function<void()>>;

  struct Roles {
    Tasks tasks;                                ///< This rank's.
    std::vector<int> spare_ranks;               ///< Those that the job can lose, and still save.
    std::function<StartingPoint()> find_start;  ///< These two are called on rank 0.
    std::function<std::unique_ptr<Coordinator>(StartingPoint start)> make_coordinator;
    /// If a task may use the servers after the coordinator is done: what it is then doing.
    std::string_view ending;
  };

  /// `placement`'s workers are the ranks that get devices and cores.
  TrainingJob(Node& node, const TrainingConfig& config, const JobContext& context,
              Placement placement, std::string_view preparing);

  /// Loads this rank's input, and describes it. It is called on the service thread.
  virtual RankInfo prepare(const Inheritance& inheritance) = 0;
  /// In a task on rank 0: refuses a job that cannot run, and tells the user of one that can.
  virtual JobInfo establish(const std::vector<RankInfo>& rank_infos) = 0;
  /// Makes this rank's roles, and passes them to `run_roles`.
  virtual void play(JobInfo job_info) = 0;

  void run_roles(Roles roles);
  /// Those that this job may use.
  VisibleGpus own_gpus() const;

  Node& node_;
  const JobContext& context_;
  RunFolder folder_;
  RunContext run_context_;
  Rendezvous rendezvous_;
  Placement placement_;
  std::optional<int> worker_;
  std::optional<StoredRun> stored_;  ///< On rank 0, of the run that is resumed.

 private:
  bool leads() const { return node_.rank() == 0; }
  Inheritance inherit() const;
  void lead(Roles roles);

  const TrainingConfig& asked_;
  std::string_view preparing_;  // What a rank that is late is doing.
  std::optional<Summary>* summary_ = nullptr;
};

/// As JobKind::run, for a `Job` that is made and run as a TrainingJob is.
template <class Job, class Config>
Outcome run_job(Transport& transport, Clock& clock, const Config& config,
                const JobContext& context) {
  Node node(transport, clock,
            {config.timeout, context.interrupted, context.abandon, context.errand});
  Outcome outcome;
  outcome.error = node.conduct([&] { Job(node, config, context).run(outcome.summary); });
  if (outcome.error && outcome.summary && outcome.summary->status == Status::failed) {
    outcome.error = Error(outcome.summary->error, outcome.error->kind());  // Names the checkpoint.
  }
  return outcome;
}

}  // namespace drover
