#include "drover/workers/data/row_stream.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace drover {
namespace {

Dataset room_for(const Dataset& like, std::size_t rows) {
  Dataset room{like.storage, like.shape};
  if (like.storage == Storage::sparse) {
    room.starts.resize(rows + 1);
    room.columns.resize(like.most_entries(rows));
    room.values.resize(room.columns.size());
  } else if (like.storage == Storage::bytes) {
    room.bytes.resize(rows * like.shape.size());
  } else {
    room.values.resize(rows * like.shape.size());
  }
  return room;
}

}  // namespace

RowStream::Stage::Stage(Device& device, const Dataset& like, std::size_t max_rows,
                        std::size_t target_stride)
    : rows(room_for(like, max_rows)),
      targets(max_rows * target_stride),
      on_device(device, rows, targets, target_stride),
      lane(device.lane()),
      pins(on_device.pin()) {}

RowStream::RowStream(Device& device, const Dataset& data, std::size_t max_rows,
                     std::size_t target_stride)
    : identity_(device, max_rows),
      stages_{Stage(device, data, max_rows, target_stride),
              Stage(device, data, max_rows, target_stride)} {
  std::vector<std::uint32_t> identity(max_rows);
  std::iota(identity.begin(), identity.end(), 0);
  device.upload(identity, identity_.span());
}

Batch RowStream::gather(const SampledRows& sampled, Floats dense) {
  Stage& stage = stages_.at(turn_);
  turn_ = 1 - turn_;
  // The other stage's next copy must wait for the batch that it holds, but not for this one.
  stages_.at(turn_).lane->follow();
  stage.lane->finish();
  fill(stage, sampled);
  stage.on_device.refresh(*stage.lane, sampled.rows.size());
  stage.lane->lead();
  return stage.on_device.gather(identity_.span().first(sampled.rows.size()), dense);
}

void RowStream::fill(Stage& stage, const SampledRows& sampled) {
  const auto& [data, targets, rows] = sampled;
  const std::size_t stride = rows.empty() ? 0 : sampled.target_stride();
  std::size_t filled = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Range source = data.span_of(rows[i]);
    const auto copy = [&](const auto& from, auto& to) {
      if (!from.empty()) std::ranges::copy(source.of(std::span(from)), to.data() + filled);
    };
    copy(data.bytes, stage.rows.bytes);
    copy(data.values, stage.rows.values);
    copy(data.columns, stage.rows.columns);
    filled += source.size();
    if (data.storage == Storage::sparse) stage.rows.starts[i + 1] = filled;
    std::ranges::copy(sampled.target_at(i, stride), &stage.targets[i * stride]);
  }
}

}  // namespace drover
