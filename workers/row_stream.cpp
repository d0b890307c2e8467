#include "drover/workers/row_stream.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace drover {
namespace {

/// The most entries that any `count` sparse rows have between them.
std::size_t most_entries(const Dataset& data, std::size_t count) {
  std::vector<std::size_t> lengths(data.rows());
  for (std::size_t row = 0; row < lengths.size(); ++row) lengths[row] = data.span_of(row).size();
  const auto last = lengths.begin() + static_cast<std::ptrdiff_t>(std::min(count, lengths.size()));
  std::ranges::nth_element(lengths, last, std::greater());
  return std::reduce(lengths.begin(), last);
}

Dataset room_for(const Dataset& like, std::size_t rows) {
  Dataset room{like.storage, like.shape};
  if (like.storage == Storage::sparse) {
    room.starts.resize(rows + 1);
    room.columns.resize(most_entries(like, rows));
    room.values.resize(room.columns.size());
  } else if (like.storage == Storage::bytes) {
    room.bytes.resize(rows * like.shape.size());
  } else {
    room.values.resize(rows * like.shape.size());
  }
  return room;
}

}  // namespace

RowStream::Stage::Stage(Device& device, const Dataset& like, std::size_t max_rows)
    : rows(room_for(like, max_rows)),
      targets(max_rows),
      on_device(device, rows, targets),
      lane(device.lane()),
      pins(on_device.pin()) {}

RowStream::RowStream(Device& device, const Dataset& data, std::span<const float> targets,
                     std::size_t max_rows)
    : data_(data),
      targets_(targets),
      identity_(device, max_rows),
      stages_{Stage(device, data, max_rows), Stage(device, data, max_rows)} {
  std::vector<std::uint32_t> identity(max_rows);
  std::iota(identity.begin(), identity.end(), 0);
  device.upload(identity, identity_.span());
}

Batch RowStream::gather(std::span<const std::uint32_t> rows, Floats dense) {
  Stage& stage = stages_.at(turn_);
  turn_ = 1 - turn_;
  // The other stage's next copy must wait for the batch that it holds, but not for this one.
  stages_.at(turn_).lane->follow();
  stage.lane->finish();
  fill(stage, rows);
  stage.on_device.refresh(*stage.lane, rows.size());
  stage.lane->lead();
  return stage.on_device.gather(identity_.span().first(rows.size()), dense);
}

void RowStream::fill(Stage& stage, std::span<const std::uint32_t> rows) const {
  std::size_t filled = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Range source = data_.span_of(rows[i]);
    const auto copy = [&](const auto& from, auto& to) {
      if (!from.empty()) std::ranges::copy(source.of(std::span(from)), to.data() + filled);
    };
    copy(data_.bytes, stage.rows.bytes);
    copy(data_.values, stage.rows.values);
    copy(data_.columns, stage.rows.columns);
    filled += source.size();
    if (data_.storage == Storage::sparse) stage.rows.starts[i + 1] = filled;
    stage.targets[i] = targets_[rows[i]];
  }
}

}  // namespace drover
