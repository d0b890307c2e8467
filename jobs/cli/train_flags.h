#pragma once

#include "drover/jobs/cli/flags.h"

namespace drover {

const Flags& train_flags();

}  // namespace drover
