#include "drover/workers/feeder.h"

#include <algorithm>
#include <utility>

namespace drover {
namespace {

/// Without any features that the model lacks.
Dataset narrowed(Dataset data, const Problem& problem) {
  data.set_width(problem.shape.size());
  return data;
}

}  // namespace

Feeder::Feeder(Device& device, Dataset data, const Problem& problem, std::size_t max_rows)
    : Feeder(device, std::make_shared<Dataset>(narrowed(std::move(data), problem)), problem,
             max_rows) {}

Feeder::Feeder(Device& device, std::shared_ptr<const Dataset> data, const Problem& problem,
               std::size_t max_rows)
    : deck_(data->shape.size() > problem.shape.size()
                ? std::make_shared<Dataset>(narrowed(*data, problem))
                : std::move(data),
            problem) {
  const Dataset& all = deck_.data();
  max_rows = std::min(max_rows, rows());
  if (all.storage != Storage::sparse) dense_batch_ = {device, max_rows * all.shape.size()};
  // Half is left for whatever comes later, which may be another worker.
  if (!all.on_disk() && all.memory() <= device.free_memory() / 2) {
    resident_.emplace(device, all, deck_.targets());
    order_ = {device, deck_.order()};
  } else {
    stream_.emplace(device, all, max_rows);
  }
}

Batch Feeder::in_order(Range positions) {
  return shuffled(std::nullopt, positions, {0, rows()});
}

Batch Feeder::shuffled(std::optional<std::uint64_t> key, Range positions, Range among) {
  if (deck_.arrange(key, among) && resident_) order_.upload();
  positions = {among.begin + positions.begin, among.begin + positions.end};
  return resident_ ? resident_->gather(positions.of(order_.on_device()), dense_batch_.span())
                   : stream_->gather(deck_.deal(positions), dense_batch_.span());
}

}  // namespace drover
