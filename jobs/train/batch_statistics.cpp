#include "drover/jobs/train/batch_statistics.h"

#include <vector>

#include "drover/workers/orders.h"

namespace drover {

void BatchStatistics::send() {
  if (buffers_.empty()) return;
  Node& node = rpc_.node();
  for (const int rank : plan_.placement.workers)
    node.send(rank, wire::LoadBuffers{}, node.transport().copy_of(buffers_));
  rpc_.collect(plan_.placement.workers, &wire::Buffers::worker, "batch statistics to load",
               [](const wire::Buffers&, const Payload&) {});
}

void BatchStatistics::refresh(std::int64_t step) {
  constexpr std::size_t kRowsInAll = 4096;
  if (!stale_at(step)) return;
  std::vector<std::vector<float>> means(plan_.workers());
  std::vector<double> rows(means.size());
  rpc_.ask_all(plan_.placement.workers, wire::MeasureBuffers{ceil_div(kRowsInAll, means.size())},
               &wire::Buffers::worker, "batch statistics",
               [&](const wire::Buffers& answer, const Payload& payload) {
                 const std::span<const float> mean = payload.as<float>();
                 means[answer.worker].assign(mean.begin(), mean.end());
                 rows[answer.worker] = static_cast<double>(answer.rows);
               });

  std::vector<double> sums(buffers_.size());
  double total = 0;
  for (std::size_t worker = 0; worker < means.size(); ++worker) {  // In order, so that sums repeat.
    total += rows[worker];
    for (std::size_t i = 0; i < means[worker].size(); ++i)
      sums.at(i) += rows[worker] * means[worker][i];
  }
  if (total > 0) {
    for (std::size_t i = 0; i < sums.size(); ++i) buffers_[i] = static_cast<float>(sums[i] / total);
    step_ = step;
  }
  send();
}

}  // namespace drover
