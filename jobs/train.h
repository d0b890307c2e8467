#pragma once

#include <optional>

#include "drover/jobs/config.h"
#include "drover/jobs/run/summary.h"
#include "drover/jobs/surroundings.h"
#include "drover/ps/transport.h"

namespace drover {

struct Outcome {
  std::optional<Summary> summary;  ///< On rank 0, if training began.
  std::optional<Error> error;      ///< On every rank, if the job failed.
};

/// Runs a supervised job. Every rank calls it with the same Config. The transport is closed on
/// return, unless the error is a lost rank; the caller must then end the other processes.
Outcome train(Transport& transport, Clock& clock, const Config& config,
              const Surroundings& surroundings);

}  // namespace drover
