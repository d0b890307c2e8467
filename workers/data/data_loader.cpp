#include "drover/workers/data/data_loader.h"

#include <algorithm>
#include <utility>

#include "drover/workers/data/gather_kernel.h"

namespace drover {
namespace {

/// Without any features that the model lacks.
Dataset narrowed(Dataset data, const Problem& problem) {
  data.set_width(problem.shape.size());
  return data;
}

/// `part` of each value's scaling, for a row that lies channels-last.
DeviceArray<float> for_each_value(Device& device, const Problem& problem, double (*part)(Scaling)) {
  std::vector<float> values(problem.shape.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(part(problem.channels[i % problem.channels.size()]));
  DeviceArray<float> array(device, values.size());
  device.upload(values, array.span());
  return array;
}

}  // namespace

DataLoader::DataLoader(Device& device, Dataset data, const Problem& problem, std::size_t max_rows)
    : DataLoader(device, std::make_shared<Dataset>(narrowed(std::move(data), problem)), problem,
                 max_rows) {}

DataLoader::DataLoader(Device& device, std::shared_ptr<const Dataset> data, const Problem& problem,
                       std::size_t max_rows)
    : device_(device),
      sampler_(data->shape.size() > problem.shape.size()
                   ? std::make_shared<Dataset>(narrowed(*data, problem))
                   : std::move(data),
               problem) {
  const Dataset& all = sampler_.data();
  max_rows = std::min(max_rows, rows());
  if (all.storage != Storage::sparse) dense_batch_ = {device, max_rows * all.shape.size()};
  if (!problem.channels.empty()) {
    if (all.storage == Storage::sparse) dense_batch_ = {device, max_rows * problem.shape.size()};
    mean_ = for_each_value(device, problem, [](Scaling s) { return s.mean; });
    inverse_scale_ = for_each_value(device, problem, [](Scaling s) { return 1 / s.scale; });
  }
  // Half is left for whatever comes later, which may be another worker.
  if (!all.on_disk() && all.memory() <= device.free_memory() / 2) {
    resident_.emplace(device, all, sampler_.targets(), problem.target_stride());
    order_ = {device, sampler_.order()};
  } else {
    stream_.emplace(device, all, max_rows, problem.target_stride());
  }
}

Batch DataLoader::in_order(Range positions) {
  return shuffled(std::nullopt, positions, {0, rows()});
}

Batch DataLoader::shuffled(std::optional<std::uint64_t> key, Range positions, Range among) {
  if (sampler_.arrange(key, among) && resident_) order_.upload();
  positions = {among.begin + positions.begin, among.begin + positions.end};
  Batch batch = resident_ ? resident_->gather(positions.of(order_.on_device()), dense_batch_.span())
                          : stream_->gather(sampler_.sample(positions), dense_batch_.span());
  if (const std::size_t width = mean_.span().size(); width > 0) {
    if (const std::optional<SparseMatrix> x = std::exchange(batch.sparse, std::nullopt)) {
      const Floats dense = dense_batch_.span().first(batch.size() * width);
      device_.zero(dense);
      device_.for_each(batch.size(),
                       DensifyKernel{x->starts.address(), x->columns.address(), x->values.address(),
                                     x->rows.address(), dense.address(), width});
      batch.dense = dense;
    }
    device_.for_each(batch.size(), width,
                     StandardiseKernel{dense_batch_.span().address(), mean_.span().address(),
                                       inverse_scale_.span().address(), width});
  }
  return batch;
}

}  // namespace drover
