#include "drover/jobs/checkpoint/tensor_block.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "drover/core/error.h"

namespace drover {

/// Splits any axis that runs over several dimensions, and leaves out those of one value.
TensorBlock::TensorBlock(const Parameter& tensor) : dimensions_(tensor.shape.size()) {
  auto next = tensor.axes.begin();
  Parameter::Axis rest{1, 1};
  for (std::size_t dimension = 0; dimension < dimensions_; ++dimension) {
    for (std::size_t left = tensor.shape[dimension], count = 0; left > 1; ++count) {
      while (rest.extent == 1) rest = *next++;
      const std::size_t extent = std::min(left, rest.extent);
      if (count == 2 || std::max(left, rest.extent) % extent != 0)
        throw Error("the layout of " + tensor.name + " cannot be saved in parts");
      left /= extent;
      rest.extent /= extent;
      axes_.push_back({dimension, extent, rest.extent * rest.stride, {0, extent}});
    }
  }
  if (axes_.empty()) axes_.push_back({0, 1, 1, {0, 1}});
}

std::vector<TensorBlock> TensorBlock::cut(const Parameter& tensor, Range range) {
  std::vector<TensorBlock> blocks;
  Range left = range.overlap({tensor.offset, tensor.offset + tensor.size()});
  if (left.size() == 0) return blocks;
  const TensorBlock whole(tensor);
  std::vector<std::size_t> fastest_first(whole.axes_.size());
  std::iota(fastest_first.begin(), fastest_first.end(), 0);
  std::ranges::sort(fastest_first, {}, [&](std::size_t axis) { return whole.axes_[axis].stride; });

  while (left.size() > 0) {  // Each turn takes the largest box that begins what is left.
    TensorBlock& block = blocks.emplace_back(whole);
    block.first_ = left.begin - range.begin;
    std::size_t size = 1;
    for (const std::size_t number : fastest_first) {
      Axis& axis = block.axes_[number];
      const std::size_t start = (left.begin - tensor.offset) / axis.stride % axis.extent;
      const bool has_all_faster = size == axis.stride;
      axis.taken = {
          start,
          start + (has_all_faster ? std::min(axis.extent - start, left.size() / axis.stride) : 1)};
      size *= axis.taken.size();
    }
    left.begin += size;
  }
  return blocks;
}

std::size_t TensorBlock::size() const {
  std::size_t size = 1;
  for (const Axis& axis : axes_) size *= axis.taken.size();
  return size;
}

hdf5::Hyperslab TensorBlock::place() const {
  auto place =
      hdf5::Hyperslab::box(hdf5::Dimensions(dimensions_), hdf5::Dimensions(dimensions_, 1));
  for (std::size_t i = 0; i < axes_.size() && dimensions_ > 0; ++i) {
    const auto& [at, extent, stride, taken] = axes_[i];
    place.start[at] = place.start[at] * extent + taken.begin;
    if (taken.size() == extent) {
      place.block[at] *= extent;
      continue;
    }
    place.stride[at] = extent;
    place.count[at] = std::exchange(place.block[at], taken.size());
  }
  return place;
}

/// The same values, in the file's order.
std::vector<TensorBlock> TensorBlock::slices() const {
  constexpr std::size_t kValues = 1 << 20;
  const Axis& outer = axes_.front();
  const std::size_t step = ceil_div(kValues, size() / outer.taken.size());
  std::vector<TensorBlock> all;
  for (std::size_t first = outer.taken.begin; first < outer.taken.end; first += step) {
    TensorBlock& slice = all.emplace_back(*this);
    slice.axes_.front().taken = outer.taken.overlap({first, first + step});
    slice.first_ += (first - outer.taken.begin) * outer.stride;
  }
  return all;
}

/// Calls visit(its place in the range, its place in the file's order).
template <class Visit>
void TensorBlock::for_each_value(const Visit& visit) const {
  if (std::ranges::is_sorted(axes_, std::greater(), &Axis::stride)) {
    for (std::size_t i = 0, count = size(); i < count; ++i) visit(first_ + i, i);
    return;
  }
  std::vector<std::size_t> row{
      first_};  // The places of the values of the first axis's first index.
  for (const Axis& axis : std::span(axes_).subspan(1)) {
    std::vector<std::size_t> longer;
    longer.reserve(row.size() * axis.taken.size());
    for (const std::size_t place : row) {
      for (std::size_t i = 0; i < axis.taken.size(); ++i) longer.push_back(place + i * axis.stride);
    }
    row = std::move(longer);
  }
  // This transposes, so it takes a few columns at a time, whose cache lines it then uses up.
  constexpr std::size_t kColumns = 8;
  const Axis outer = axes_.front();
  for (std::size_t first = 0; first < row.size(); first += kColumns) {
    const std::size_t end = std::min(first + kColumns, row.size());
    for (std::size_t i = 0; i < outer.taken.size(); ++i) {
      for (std::size_t j = first; j < end; ++j)
        visit(row[j] + i * outer.stride, i * row.size() + j);
    }
  }
}

void TensorBlock::gather(std::span<const float> shard, std::span<float> values) const {
  for_each_value([=](std::size_t held, std::size_t stored) { values[stored] = shard[held]; });
}

void TensorBlock::scatter(std::span<const float> values, std::span<float> shard) const {
  for_each_value([=](std::size_t held, std::size_t stored) { shard[held] = values[stored]; });
}

void TensorBlock::write(std::span<const float> shard, const hdf5::Object& dataset,
                        const std::stop_token& stop) const {
  std::vector<float> values;
  std::size_t written = 0;
  for (const TensorBlock& slice : slices()) {
    throw_if_stopped(stop);
    values.resize(slice.size());
    slice.gather(shard, values);
    dataset.write_flat<float>(std::exchange(written, written + values.size()), values);
  }
}

void TensorBlock::read(const hdf5::Object& tensor, std::span<float> shard,
                       const std::stop_token& stop) const {
  std::vector<float> values;
  for (const TensorBlock& slice : slices()) {
    throw_if_stopped(stop);
    values.resize(slice.size());
    tensor.read_hyperslab(slice.place(), values);
    slice.scatter(values, shard);
  }
}

}  // namespace drover
