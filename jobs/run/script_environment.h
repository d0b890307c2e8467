#pragma once

#include <map>
#include <string>
#include <vector>

#include "drover/jobs/run/run_plan.h"

namespace drover {

/// A TCP port that is free on this host, for a group's members to meet at.
std::string find_free_port();

/// The variables that tell a worker's script who it is, what it may use, and how it is to train.
/// `sees_gpus` says whether this rank found any, and `port` is its group's.
std::map<std::string, std::string> script_environment(const RunConfig& config, const Team& team,
                                                      const Hardware& hardware,
                                                      const std::vector<Location>& ranks,
                                                      int worker, bool sees_gpus,
                                                      const std::string& port);

}  // namespace drover
