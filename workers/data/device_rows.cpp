#include "drover/workers/data/device_rows.h"

#include "drover/workers/data/gather_kernel.h"

namespace drover {

DeviceRows::DeviceRows(Device& device, const Dataset& data, std::span<const float> targets,
                       std::size_t target_stride)
    : device_(device),
      storage_(data.storage),
      width_(data.shape.size()),
      target_stride_(target_stride),
      bytes_(device, data.bytes),
      values_(device, data.values),
      columns_(device, data.columns),
      starts_(device, data.starts),
      targets_(device, targets) {}

Batch DeviceRows::gather(DeviceSpan<const std::uint32_t> rows, Floats dense) const {
  Batch batch{rows, targets_.on_device()};
  if (storage_ == Storage::sparse) {
    batch.sparse = {starts_.on_device(), columns_.on_device(), values_.on_device(), rows};
    return batch;
  }
  const auto expand = [&]<class Value>(const Mirror<const Value>& source, float scale) {
    device_.for_each(rows.size(), width_,
                     GatherKernel<Value>{source.on_device().address(), rows.address(),
                                         dense.address(), width_, scale});
  };
  if (storage_ == Storage::bytes) {
    expand(bytes_, kByteScale);
  } else {
    expand(values_, 1);
  }
  batch.dense = dense.first(rows.size() * width_);
  return batch;
}

void DeviceRows::refresh(Lane& lane, std::size_t rows) const {
  targets_.upload(lane, {0, rows * target_stride_});
  switch (storage_) {
    case Storage::bytes:
      return bytes_.upload(lane, {0, rows * width_});
    case Storage::floats:
      return values_.upload(lane, {0, rows * width_});
    case Storage::sparse:
      starts_.upload(lane, {0, rows + 1});
      columns_.upload(lane, {0, starts_.host()[rows]});
      return values_.upload(lane, {0, starts_.host()[rows]});
  }
}

std::vector<Device::Memory> DeviceRows::pin() const {
  std::vector<Device::Memory> pins;
  const auto add = [&](const auto&... mirrors) {
    (pins.push_back(device_.pin(std::as_bytes(mirrors.host()))), ...);
  };
  add(bytes_, values_, columns_, starts_, targets_);
  return pins;
}

}  // namespace drover
