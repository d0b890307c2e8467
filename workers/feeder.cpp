#include "drover/workers/feeder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "drover/core/random.h"

namespace drover {

Feeder::Feeder(Device& device, Dataset data, const Problem& problem, std::size_t max_rows)
    : data_(std::move(data)), targets_(problem.targets(data_.labels)), host_order_(rows()) {
  data_.set_width(problem.shape.size());
  std::iota(host_order_.begin(), host_order_.end(), 0);
  max_rows = std::min(max_rows, rows());
  if (data_.storage != Storage::sparse) dense_batch_ = {device, max_rows * data_.shape.size()};
  // Half is left for whatever comes later, which may be another worker.
  if (data_.memory() <= device.free_memory() / 2) {
    resident_.emplace(device, data_, targets_);
    order_ = {device, host_order_};
  } else {
    stream_.emplace(device, data_, targets_, max_rows);
  }
}

Batch Feeder::in_order(Range positions) {
  arrange(std::nullopt);
  return gather(positions);
}

Batch Feeder::shuffled(std::uint64_t key, Range positions) {
  arrange(key);
  return gather(positions);
}

void Feeder::arrange(std::optional<std::uint64_t> key) {
  if (std::exchange(order_key_, key) == key) return;
  std::iota(host_order_.begin(), host_order_.end(), 0);
  if (key) Random(*key).shuffle(std::span(host_order_));
  order_.upload();
}

Batch Feeder::gather(Range positions) {
  return resident_ ? resident_->gather(positions.of(order_.on_device()), dense_batch_.span())
                   : stream_->gather(positions.of(std::span(host_order_)), dense_batch_.span());
}

}  // namespace drover
