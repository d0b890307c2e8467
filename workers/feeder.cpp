#include "drover/workers/feeder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "drover/core/random.h"

namespace drover {

Feeder::Feeder(Device& device, Dataset data, const Problem& problem, std::size_t max_rows)
    : data_(std::move(data)), targets_(problem.targets(data_.labels)), shuffle_(rows()) {
  data_.set_width(problem.shape.size());
  max_rows = std::min(max_rows, rows());
  if (data_.storage != Storage::sparse) dense_batch_ = {device, max_rows * data_.shape.size()};
  // Half is left for whatever comes later, which may be another worker.
  if (data_.memory() <= device.free_memory() / 2) {
    resident_.emplace(device, data_, targets_);
    order_ = {device, shuffle_.order()};
  } else {
    stream_.emplace(device, data_, targets_, max_rows);
  }
}

Batch Feeder::in_order(Range positions) {
  if (shuffle_.arrange(std::nullopt)) order_.upload();
  return gather(positions);
}

Batch Feeder::shuffled(std::optional<std::uint64_t> key, Range positions, Range among) {
  if (shuffle_.arrange(key, among)) order_.upload();
  return gather({among.begin + positions.begin, among.begin + positions.end});
}

Batch Feeder::gather(Range positions) {
  return resident_ ? resident_->gather(positions.of(order_.on_device()), dense_batch_.span())
                   : stream_->gather(positions.of(shuffle_.order()), dense_batch_.span());
}

}  // namespace drover
