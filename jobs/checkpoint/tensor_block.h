#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/core/range.h"
#include "drover/workers/nn/parameter.h"

namespace drover {

/// Some values of a tensor that form a box. A server holds a range of the model's flat vector,
/// whose order is not that of the file, so its share of a tensor is a few of these.
class TensorBlock {
 public:
  /// Those that make up what lies of `tensor` in a range of the flat vector.
  static std::vector<TensorBlock> cut(const Parameter& tensor, Range range);

  std::size_t size() const;
  /// Where it lies in the tensor's dataset.
  hdf5::Hyperslab place() const;
  // `shard` is the range that it was cut from, and `values` are in the file's order.
  void gather(std::span<const float> shard, std::span<float> values) const;
  void scatter(std::span<const float> values, std::span<float> shard) const;
  /// Fills a dataset that has just its own size, a few mebibytes at a time.
  void write(std::span<const float> shard, const hdf5::Object& dataset,
             const std::stop_token& stop = {}) const;
  /// From the whole tensor's dataset.
  void read(const hdf5::Object& tensor, std::span<float> shard,
            const std::stop_token& stop = {}) const;

 private:
  struct Axis {
    std::size_t dimension;  // Of the dataset. One has two axes at most.
    std::size_t extent;
    std::size_t stride;
    Range taken;
  };

  explicit TensorBlock(const Parameter& tensor);
  std::vector<TensorBlock> slices() const;
  template <class Visit>
  void for_each_value(const Visit& visit) const;

  std::size_t dimensions_;
  std::vector<Axis> axes_;  // In the file's order. There is at least one.
  std::size_t first_ = 0;   // Within the range.
};

}  // namespace drover
