#pragma once

#include "drover/jobs/runtime/flags.h"

namespace drover {

const Flags& train_flags();

/// One of those for another command, perhaps with other words.
Flag as_in_training(const char* name, std::string help = "");

}  // namespace drover
