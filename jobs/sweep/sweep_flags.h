#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/metrics/sweep_record.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/sweep/sweep_config.h"

namespace drover {

const FlagTable<SweepConfig>& sweep_flags();

/// The sweep's own, which stand before `--`.
Settings read_sweep_settings(const std::vector<std::string>& arguments);

/// The sweep that the whole command line asks for, with no trial begun. Nothing if that only says
/// to resume one.
std::optional<SweepRecord> plan_sweep(const SweepConfig& config,
                                      const std::vector<std::string>& arguments);

}  // namespace drover
