#include "drover/workers/select/draw.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <queue>
#include <utility>

namespace drover {

std::vector<ClientId> draw_uniformly(std::vector<ClientId> pool, std::size_t count,
                                     Random& random) {
  count = std::min(count, pool.size());
  for (std::size_t i = 0; i < count; ++i) {
    std::swap(pool[i], pool[i + random.below(pool.size() - i)]);
  }
  return {pool.begin(), pool.begin() + count};
}

// A race: each client arrives after an exponential time whose rate is its weight. The order of
// arrival is distributed as successive draws are, and one pass finds the first few.
std::vector<ClientId> draw_by_weight(std::span<const WeightedClient> pool, std::size_t count,
                                     Random& random) {
  constexpr double kLeastWeight = 1e-12;
  if (count == 0) return {};
  const std::uint64_t race = random.bits();
  std::priority_queue<std::pair<double, ClientId>> leaders;  // The last of them on top.
  for (const WeightedClient& entry : pool) {
    const double rate = std::max(entry.weight, kLeastWeight);
    const double u = Random(random_bits(race, entry.client)).uniform();
    // -ln(1 - u) >= u, which rules nearly everyone out without a logarithm.
    if (leaders.size() == count && u / rate > leaders.top().first) continue;
    leaders.emplace(-std::log1p(-u) / rate, entry.client);
    if (leaders.size() > count) leaders.pop();
  }
  std::vector<ClientId> drawn(leaders.size());
  for (; !leaders.empty(); leaders.pop()) drawn[leaders.size() - 1] = leaders.top().second;
  return drawn;
}

}  // namespace drover
