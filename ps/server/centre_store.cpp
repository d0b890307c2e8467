#include "drover/ps/server/centre_store.h"

#include <algorithm>

namespace drover {

CentreStore::CentreStore(Node& node, const Options& options, const Clusters& clusters)
    : DenseStore(node, options),
      range_(options.sharding.range_of(options.shard)),
      clusters_(clusters),
      told_(options.groups.workers()),
      step_(range_.size()) {}

void CentreStore::combine(std::span<const Term> terms) {
  DenseStore::combine(terms);
  const std::size_t count = clusters_.counts.size();
  now_.assign(count, 0);
  for (const Term& term : terms) {
    const std::span<const double> told = told_.at(term.push.worker);
    if (told.empty()) throw Error("a push of k-means came without its counts");
    std::ranges::transform(now_, told.first(count), now_.begin(), std::plus());
    before_.assign(told.last(count).begin(), told.last(count).end());
  }
}

void CentreStore::apply(double /*squared_norm*/, std::int64_t samples, std::int64_t /*staleness*/) {
  const std::size_t count = clusters_.counts.size();
  std::vector<double> totals = now_;
  if (clusters_.remembers) std::ranges::transform(now_, before_, totals.begin(), std::plus());

  const Range centres = range_.overlap({0, clusters_.features * count});
  for (std::size_t i = 0, k = centres.begin % count; i < centres.size();
       ++i, k = k + 1 == count ? 0 : k + 1)
    step_[i] = now_[k] > 0
                   ? static_cast<float>(gradient()[i] * static_cast<double>(samples) / totals[k])
                   : 0;
  const Range counts = range_.overlap(clusters_.counts);
  for (std::size_t i = counts.begin; i < counts.end; ++i)
    step_[i - range_.begin] = static_cast<float>(before_[i - clusters_.counts.begin] -
                                                 totals[i - clusters_.counts.begin]);
  shard().apply({step_.data(), step_.size()}, 0, samples);
}

void CentreStore::obey(const Message& message) {
  if (!message.is<wire::ClusterCounts>()) return DenseStore::obey(message);
  const std::span<const double> counts = message.payload.as<double>(2 * clusters_.counts.size());
  told_.at(message.as<wire::ClusterCounts>().worker).assign(counts.begin(), counts.end());
}

}  // namespace drover
