#pragma once

#include <optional>

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/node.h"

namespace drover {

struct Outcome {
  std::optional<Summary> summary;  ///< On rank 0, if training began.
  std::optional<Error> error;      ///< On every rank, if the job failed.
};

/// Runs one rank's part in a job that trains. Every rank calls it with the same Config. The
/// transport is closed on return, unless the error is a lost rank; the caller must then end the
/// other processes.
template <class Job>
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
