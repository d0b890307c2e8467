#pragma once

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

/// Those of `drover train` that choose devices and transports.
const FlagTable<JobConfig>& doctor_flags();

}  // namespace drover
