#include "drover/jobs/runtime/participation.h"

#include <algorithm>

#include "drover/core/arithmetic.h"
#include "drover/workers/select/client.h"
#include "drover/workers/select/overcommit.h"

namespace drover {
namespace {

constexpr std::size_t kMostClientsByDefault = 50;
constexpr std::size_t kFillingsOfAll = 64;  // So under 1% of the slots lie empty, on average.

std::size_t count_participants(const SelectionRequest& request, std::size_t eligible) {
  if (request.selector_name() == "all") return eligible;
  const std::size_t half = ceil_div(eligible, 2);
  const std::size_t usual =
      request.partition.clients > 0 ? std::min(half, kMostClientsByDefault) : half;
  return std::min<std::size_t>(eligible, request.participants.value_or(usual));
}

/// Among a few workers, Oort soon knows who is slow. It needs a spare only to try one of them
/// again.
double usual_overcommit(const SelectionRequest& request, std::size_t pool) {
  const bool few_workers = request.partition.clients == 0 && pool <= kSmallPool;
  return few_workers && request.selector_name() == "oort" ? 1.1 : 1.3;
}

}  // namespace

Participation::Participation(const SelectionRequest& request, Sync sync, std::uint64_t seed,
                             std::size_t pool, std::size_t eligible)
    : selector{request.selector_name(), seed,
               oort_defaults(pool, request.partition.kind == Partition::Kind::iid
                                       ? Shards::alike
                                       : Shards::skewed)},
      participants(count_participants(request, eligible)),
      invited(in_rounds(sync)
                  ? overcommitted(participants,
                                  request.overcommit.value_or(usual_overcommit(request, pool)),
                                  eligible)
                  : participants) {
  if (!in_rounds(sync)) {  // To the selector, each filling of slots is a round.
    // Logical clients wait in virtual time, which the choice does not take.
    if (request.partition.clients == 0) at_once = ceil_div(participants, kFillingsOfAll);
    const auto fillings = static_cast<std::int64_t>(participants / at_once);
    selector.oort.pace_by_reports = true;
    selector.oort.pacer_step *= fillings;
    selector.oort.max_idle *= fillings;
  }
  for (const auto& change : request.knobs) change(selector.oort);
  selector.oort.check();
}

}  // namespace drover
