// The commands that only read runs, and so need no MPI. Each returns what to print.
#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"

namespace drover {

const Flags& inspect_flags();
std::string inspect(const std::vector<std::string>& arguments, Console& console);

const Flags& report_flags();
std::string report(const std::vector<std::string>& arguments, Console& console);

}  // namespace drover
