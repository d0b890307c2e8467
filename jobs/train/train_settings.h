#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/settings.h"

namespace drover {

/// Merges, each winning over the next: the command line, a config file, the checkpoint of a run
/// that is resumed, and an --algorithm. It reads files, so call it on one rank. Refuses flags
/// that cannot go together.
Settings read_train_settings(const std::vector<std::string>& arguments);

}  // namespace drover
