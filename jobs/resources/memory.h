#pragma once

#include <vector>

#include "drover/core/machine.h"
#include "drover/jobs/resources/rank_info.h"
#include "drover/ps/net/rendezvous.h"

namespace drover {

/// What any rank takes before it holds data or a model: code, MPI and stacks.
inline constexpr double kProgramBytes = 24 << 20;

/// The bytes that each rank may use for its data, which is the least of its equal part of its
/// host's free memory, its equal part of its control group's limit, and what `ulimit -v` leaves it.
/// Only `loaders` get any. All else is by rank.
std::vector<double> divide_memory(const std::vector<int>& loaders,
                                  const std::vector<Location>& ranks,
                                  const std::vector<Machine>& machines);

/// This rank's part of that. Every rank calls it, on its service thread, before any loads.
double share_memory(Node& node, Rendezvous& rendezvous, const std::vector<int>& loaders,
                    const Machine& mine);

inline constexpr std::string_view kSizeFlags = "--model or --batch";

/// Refuses a job that would not fit a host, a control group or an address-space limit. `memory` is
/// by rank, and `cause` says what takes it.
void require_room(const std::vector<double>& memory, const std::vector<Location>& ranks,
                  const std::vector<RankInfo>& rank_infos, std::string_view cause,
                  std::string_view size_flags = kSizeFlags);

}  // namespace drover
