#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

const Flags& pack_flags();

/// Copies a checkpoint, with all that its parts hold, into one file. Returns what to print.
std::string pack(const std::vector<std::string>& arguments, Console& console);

}  // namespace drover
