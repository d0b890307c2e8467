#pragma once

#include <functional>
#include <variant>

#include "drover/core/error.h"
#include "drover/core/mpi.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

/// Rank 0 reads the flags and the files that they name, and all ranks use what it found; or else
/// all have its error.
std::variant<JobConfig, Error> agree_on_config(const mpi::Communicator& ranks, const Flags& flags,
                                               const std::function<Settings()>& read);

}  // namespace drover
