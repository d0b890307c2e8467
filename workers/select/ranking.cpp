#include "drover/workers/select/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

namespace drover {
namespace {

constexpr auto kRanksBefore = [](const WeightedClient& a, const WeightedClient& b) {
  return a.weight > b.weight || (a.weight == b.weight && a.client < b.client);
};

constexpr std::size_t kBuckets = 1U << 15U;

/// The exponent and the first four bits of the fraction, which rise with the value.
std::size_t bucket_of(double value) {
  return std::bit_cast<std::uint64_t>(std::abs(value)) >> 48U;
}

}  // namespace

std::span<WeightedClient> gather_best(std::span<WeightedClient> clients, std::size_t count) {
  count = std::min(count, clients.size());
  if (count == 0) return {};
  // Challengers to the last place queue behind it, until there are enough to be worth a contest.
  std::size_t end = count;
  const auto contest = [&] {
    std::ranges::nth_element(clients.first(end), clients.begin() + (count - 1), kRanksBefore);
    end = count;
  };
  contest();
  for (WeightedClient& client : clients.subspan(count)) {
    if (!kRanksBefore(client, clients[count - 1])) continue;
    std::swap(client, clients[end++]);
    if (end == 2 * count) contest();
  }
  contest();
  return clients.first(count);
}

std::vector<ClientId> best_of(std::vector<WeightedClient> clients, std::size_t count) {
  const std::span<WeightedClient> best = gather_best(clients, count);
  std::ranges::sort(best, kRanksBefore);
  std::vector<ClientId> ids(best.size());
  std::ranges::transform(best, ids.begin(), &WeightedClient::client);
  return ids;
}

double sorted_at(std::vector<double>& values, std::size_t position) {
  if (values.size() > kBuckets) {
    std::vector<std::size_t> sizes(kBuckets);
    for (const double value : values) ++sizes[bucket_of(value)];
    std::size_t bucket = 0;
    while (position >= sizes[bucket]) position -= sizes[bucket++];
    std::erase_if(values, [&](double value) { return bucket_of(value) != bucket; });
  }
  std::ranges::nth_element(values, values.begin() + position);
  return values[position];
}

}  // namespace drover
