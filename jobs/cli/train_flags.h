#pragma once

#include <string>
#include <vector>

#include "drover/jobs/cli/flags.h"

namespace drover {

const Flags& train_flags();

/// The settings of `drover train`: the command line, over --config, over what a resumed run kept.
/// It reads files, so call it on one rank. Refuses flags that cannot go together.
Settings read_train_settings(const std::vector<std::string>& arguments);

}  // namespace drover
