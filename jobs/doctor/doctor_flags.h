#pragma once

#include "drover/jobs/runtime/flags.h"

namespace drover {

/// Those of `drover train` that choose devices and transports.
const Flags& doctor_flags();

}  // namespace drover
