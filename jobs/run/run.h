#pragma once

#include "drover/jobs/runtime/job.h"

namespace drover {

/// `drover run`, whose workers are a user's scripts.
JobKind script_job();

}  // namespace drover
