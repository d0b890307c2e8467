#pragma once

#include "drover/jobs/runtime/job.h"

namespace drover {

/// drover tasks: runs a script once, and its remote functions and actors on all hosts.
JobKind tasks_job();

}  // namespace drover
