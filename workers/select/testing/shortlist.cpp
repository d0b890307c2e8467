#include "drover/workers/select/testing/shortlist.h"

#include <algorithm>
#include <utility>

namespace drover {
namespace {

constexpr std::size_t kPaddedSize = 200;
constexpr double kCandidateMargin = 5;

/// How many of the largest clients to try first: a margin over the share of the scarcest category.
std::size_t first_candidates(std::size_t clients, const SampleCounts& held,
                             const SampleCounts& wanted) {
  double share = 0;
  for (const std::size_t j : categories_in(wanted)) {
    share = std::max(share, static_cast<double>(wanted[j]) / static_cast<double>(held[j]));
  }
  const double count = static_cast<double>(clients) * kCandidateMargin * share + 1;
  return std::min(clients, static_cast<std::size_t>(count));
}

/// Takes, again and again, whoever holds the most of the categories still unmet. Returns positions.
std::optional<std::vector<std::size_t>> pick_greedily(std::span<const Holder> candidates,
                                                      SampleCounts wanted, std::size_t budget) {
  struct Offer {
    std::int64_t samples;
    std::size_t rank;
  };
  const auto worse = [](const Offer& a, const Offer& b) {
    return a.samples < b.samples || (a.samples == b.samples && a.rank > b.rank);
  };
  Categories unmet = categories_in(wanted);
  std::vector<Offer> heap;
  heap.reserve(candidates.size());
  for (const Holder& holder : candidates) {
    heap.push_back({total_of(holder.samples, unmet), heap.size()});
  }
  std::ranges::make_heap(heap, worse);

  std::vector<std::size_t> picks;
  while (!unmet.empty()) {
    if (picks.size() == budget || heap.empty() || heap.front().samples == 0) return std::nullopt;
    std::ranges::pop_heap(heap, worse);
    picks.push_back(heap.back().rank);
    heap.pop_back();
    Categories met;
    for (const std::size_t j : unmet) {
      wanted[j] -= candidates[picks.back()].samples[j];
      if (wanted[j] <= 0) met.push_back(j);
    }
    // Offers change only when a category is met, so the heap is rebuilt at most once for each.
    if (met.empty()) continue;
    unmet = categories_in(wanted);
    for (Offer& offer : heap) offer.samples -= total_of(candidates[offer.rank].samples, met);
    std::ranges::make_heap(heap, worse);
  }
  return picks;
}

Shortlist padded(std::span<const Holder> ranking, const std::vector<std::size_t>& picks,
                 std::size_t size) {
  Shortlist list{.picks = picks.size()};
  std::vector<bool> picked(ranking.size());
  for (const std::size_t rank : picks) {
    list.holders.push_back(ranking[rank]);
    picked[rank] = true;
  }
  for (std::size_t rank = 0; rank < ranking.size() && list.holders.size() < size; ++rank) {
    if (!picked[rank]) list.holders.push_back(ranking[rank]);
  }
  return list;
}

}  // namespace

std::optional<Shortlist> make_shortlist(std::vector<Holder> holders, const SampleCounts& held,
                                        const SampleCounts& wanted, std::size_t budget) {
  std::ranges::sort(holders, {}, [](const Holder& h) { return std::pair(-h.total, h.client); });
  std::size_t candidates = first_candidates(holders.size(), held, wanted);
  while (true) {
    const auto picks = pick_greedily(std::span(holders).first(candidates), wanted, budget);
    if (picks) return padded(holders, *picks, std::min(kPaddedSize, budget));
    if (candidates == holders.size()) return std::nullopt;
    candidates = std::min(2 * candidates, holders.size());
  }
}

}  // namespace drover
