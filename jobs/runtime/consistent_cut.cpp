#include "drover/jobs/runtime/consistent_cut.h"

#include <algorithm>
#include <optional>

namespace drover {

ConsistentCut hold_servers(ControlRpc& rpc, const std::vector<int>& servers, Seconds patience,
                           const wire::Hold& order) {
  constexpr Seconds kBetweenTries = 0.02;
  Clock& clock = rpc.node().clock();
  for (const Seconds deadline = clock.now() + patience; clock.now() < deadline;
       clock.sleep(kBetweenTries)) {
    std::optional<ConsistentCut> first;
    bool agreed = true;
    bool dropping = false;
    bool finishing = false;
    rpc.ask_all(servers, order, &wire::Held::shard, "a server to hold still",
                [&](const wire::Held& held, const Payload& payload) {
                  const std::span<const std::int64_t> clocks = payload.as<std::int64_t>();
                  if (!first) first = {held.progress, {clocks.begin(), clocks.end()}};
                  dropping = dropping || held.dropping;
                  finishing = finishing || held.finishing;
                  agreed = agreed && held.progress == first->progress &&
                           std::ranges::equal(clocks, first->clocks);
                });
    if (finishing && !dropping) continue;  // Released, they would only begin other pushes.
    if (agreed && !dropping) return first.value();
    release_servers(rpc.node(), servers);
  }
  throw Error("a push has reached only some of the servers");
}

void release_servers(Node& node, const std::vector<int>& servers) {
  for (const int rank : servers) node.send(rank, wire::Proceed{});
}

}  // namespace drover
