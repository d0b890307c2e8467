#pragma once

#include <cstdint>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/workers/data/batch.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/nn/score.h"

namespace drover::kmeans {

/// Finds each row's nearest centre, and adds up the rows of each, a batch at a time.
class Assigner {
 public:
  Assigner(Device& device, const Problem& problem, std::size_t clusters, std::size_t max_rows);

  /// The rows of a batch that suit a device: few enough for a CPU's cache, or many for a GPU.
  static std::size_t batch_for(const Device& device, const Problem& problem, std::size_t clusters);

  /// `centres` are [feature, centre], and must last. It forgets the rows that were added.
  void begin(ConstFloats centres);
  void assign(const Batch& batch);
  /// These two are of the batch that was just assigned. The distances are squared.
  std::vector<std::uint32_t> nearest() const;
  std::vector<float> distances() const;
  /// Adds that batch to its centres.
  void add(const Batch& batch);

  /// Of the rows that were added: how many each centre has,
  std::vector<double> counts() const;
  /// and the sum of their distances from it along each feature, times `scale`.
  void write_offsets(Floats offsets, double scale) const;

  /// Of the rows assigned since the last call. The loss is the inertia.
  Score take_score();

 private:
  template <class T>
  std::vector<T> download(DeviceSpan<T> values) const;

  Device& device_;
  std::size_t clusters_, features_;
  bool sparse_;
  /// Dense floats are measured from the centres' median, for their products would otherwise round
  /// away what tells rows apart, if they lie far from 0.
  bool shifts_;
  ConstFloats centres_;
  ConstFloats dense_;  // The last batch, less the origin.
  std::size_t batch_rows_ = 0;
  std::int64_t rows_scored_ = 0;

  DeviceArray<float> origin_, by_centre_, bias_, shifted_, scores_, distances_, batch_sums_, ones_;
  DeviceArray<std::uint32_t> nearest_, row_numbers_;
  DeviceArray<std::uint64_t> row_starts_;
  DeviceArray<double> norms_, inertia_, sums_, counts_;
};

}  // namespace drover::kmeans
