#pragma once

#include <functional>
#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"

namespace drover {

/// Sees a command through to its end, starting it again whenever it fails. It needs no MPI, and
/// returns the exit status. `flags_of` refuses a name that is no command for ranks.
int launch_job(const std::vector<std::string>& arguments,
               const std::function<const Flags&(const std::string& command)>& flags_of);

}  // namespace drover
