#pragma once

#include "drover/jobs/runtime/job.h"

namespace drover {

/// A supervised job; see run_job.
Outcome train(Transport& transport, Clock& clock, const Config& config, const JobContext& context);

}  // namespace drover
