#include "drover/jobs/lifecycle/training_job.h"

#include <utility>

#include "drover/core/scheduling.h"
#include "drover/core/topology.h"
#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/lifecycle/part_verification.h"

namespace drover {
namespace {

/// Bad input that is found this late is a failure, since a refusal would tell the user that the
/// folder is unchanged.
void run_in_open_folder(Node& node, std::vector<std::function<void()>> tasks) {
  for (std::function<void()>& task : tasks) {
    task = [work = std::move(task)] {
      try {
        work();
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::bad_input) throw Error(error.what());
        throw;
      }
    };
  }
  node.run(tasks);
}

}  // namespace

TrainingJob::TrainingJob(Node& node, const TrainingConfig& config, const JobContext& context,
                         Placement placement, std::string_view preparing)
    : node_(node),
      context_(context),
      folder_(config.out),
      run_context_{node, context.console, folder_, node.clock().now(), context.rungs},
      rendezvous_(node, config.stall_timeout),
      placement_(std::move(placement)),
      worker_(placement_.worker_of(node.rank())),
      asked_(config),
      preparing_(preparing) {}

void TrainingJob::run(std::optional<Summary>& summary) {
  summary_ = &summary;
  if (leads())
    node_.run({[&] { stored_ = claim_run(run_context_, asked_); }}, asked_.stall_timeout,
              "opening --out");
  if (asked_.resume) verify_parts(node_, rendezvous_, folder_, stored_, asked_.stall_timeout);
  if (stored_ && stored_->warning) context_.console.warn(*stored_->warning);
  Inheritance inheritance;
  if (leads())
    node_.run({[&] { inheritance = inherit(); }}, asked_.stall_timeout, "reading --init-from");
  const RankInfo mine = prepare(share_inheritance(rendezvous_, inheritance));
  const std::vector<RankInfo> rank_infos = gather_rank_info(rendezvous_, mine, preparing_);
  JobInfo job_info;
  if (leads()) node_.run({[&] { job_info = establish(rank_infos); }});
  job_info = share_job_info(rendezvous_, job_info);
  if (asked_.dry_run) return;

  const ScopedAffinity affinity(job_info.hardware.own_cores_of(placement_, node_.rank()));
  const ScopedPromptWakeUps prompt;
  play(std::move(job_info));
}

Inheritance TrainingJob::inherit() const {
  std::optional<Manifest> source;
  if (stored_) {
    source = stored_->manifest;
  } else if (!asked_.init_from.empty()) {
    source = pretrained_manifest(asked_.init_from, read_manifest);
  }
  const Progress start = stored_ ? stored_->manifest.progress : Progress();
  if (!source || !source->spaces.empty()) return {.start = start};
  // Other labels would give the rows other hashes, so there is no split to keep.
  return {true, source->problem, source->split == "contents" && !asked_.new_head, start};
}

VisibleGpus TrainingJob::own_gpus() const {
  VisibleGpus gpus = find_gpus(asked_.gpu.device);
  gpus.visible = context_.resources.gpus.part_of(gpus.visible);
  return gpus;
}

void TrainingJob::run_roles(Roles roles) {
  const std::string_view ending = roles.ending;
  rendezvous_.gather({}, "allocating memory");
  if (leads()) {
    lead(std::move(roles));
  } else {
    run_in_open_folder(node_, std::move(roles.tasks));
  }
  if (!ending.empty()) rendezvous_.gather({}, ending);
  rendezvous_.broadcast({});  // Until here, a server has requests to answer.
}

void TrainingJob::lead(Roles roles) {
  StartingPoint start;
  node_.run({[&] { start = roles.find_start(); }}, asked_.stall_timeout, "reading the checkpoint");
  const std::unique_ptr<Coordinator> coordinator = roles.make_coordinator(std::move(start));
  node_.can_spare(roles.spare_ranks);
  node_.defer_interrupts();
  node_.run({[&] { coordinator->open_folder(); }}, asked_.stall_timeout, "writing to --out");

  std::optional<Summary>& summary = *summary_;
  roles.tasks.emplace_back([&] { summary = coordinator->run(); });
  try {
    run_in_open_folder(node_, std::move(roles.tasks));
  } catch (const Error& error) {
    if (!summary) node_.run({[&] { summary = coordinator->record_failure(error); }});
    throw;
  }
}

}  // namespace drover
