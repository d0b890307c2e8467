#include "drover/workers/feeder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "drover/core/random.h"
#include "drover/workers/gather_kernel.h"

namespace drover {
namespace {

Dataset fitted(Dataset data, const Problem& problem) {
  data.set_width(problem.shape.size());
  return data;
}

std::vector<std::uint32_t> identity(std::size_t size) {
  std::vector<std::uint32_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

Feeder::Feeder(Device& device, Dataset data, const Problem& problem, std::size_t max_rows)
    : device_(device),
      data_(fitted(std::move(data), problem)),
      host_targets_(problem.targets(data_.labels)),
      host_order_(identity(rows())),
      bytes_(device, data_.bytes),
      values_(device, data_.values),
      columns_(device, data_.columns),
      starts_(device, data_.starts),
      targets_(device, host_targets_),
      order_(device, host_order_),
      dense_batch_(device, data_.storage == Storage::sparse
                               ? 0
                               : std::min(max_rows, rows()) * data_.shape.size()) {}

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
  Batch batch{positions.of(order_.on_device()), targets_.on_device()};
  if (data_.storage == Storage::sparse) {
    batch.sparse = {starts_.on_device(), columns_.on_device(), values_.on_device(), batch.rows};
    return batch;
  }
  const std::size_t width = data_.shape.size();
  const Floats dense = dense_batch_.span().first(batch.size() * width);
  const auto copy = [&]<class Value>(const Mirror<const Value>& source, float scale) {
    device_.for_each(batch.size(), width,
                     GatherKernel<Value>{source.on_device().address(), batch.rows.address(),
                                         dense.address(), width, scale});
  };
  if (data_.storage == Storage::bytes) {
    copy(bytes_, kByteScale);
  } else {
    copy(values_, 1);
  }
  batch.dense = dense;
  return batch;
}

}  // namespace drover
