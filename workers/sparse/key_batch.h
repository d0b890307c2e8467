#pragma once

#include <span>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/ps/net/key_list.h"
#include "drover/workers/data/batch.h"
#include "drover/workers/data/dataset.h"
#include "drover/workers/data/sampler.h"
#include "drover/workers/sparse/table_model.h"

namespace drover {

/// The most that a batch can hold.
struct BatchBounds {
  std::size_t rows = 0;
  std::size_t entries = 0;  ///< With the bias's; so also a bound on the distinct keys.

  /// Widens them for any `count` rows of `data`.
  void include(const Dataset& data, std::size_t count);
  /// Of the rows for a batch's keys, with those of the dense layers.
  std::size_t floats(const TableModel& model) const {
    return (model.dense_rows() + entries) * model.width();
  }
};

/// Some sparse rows, with their features renumbered as positions among the batch's distinct keys.
/// The bias, if there is one, comes first.
class KeyBatch : Immovable {
 public:
  KeyBatch(Device& device, const TableModel& model, BatchBounds bounds, std::size_t shards);

  void assemble(const SampledRows& sampled);

  /// Those of any dense layers, and then the batch's own.
  const Routes& keys() const { return routes_; }
  /// Its first `rows`, on the device.
  Batch first(std::size_t rows) const;
  /// Each of their values squared, if the model has factors.
  ConstFloats squares() const { return squares_.on_device(); }
  /// Under dense layers: the same entries with a row for each slot, and the numbers as a matrix.
  SparseMatrix slots(std::size_t rows) const;
  ConstFloats numbers(std::size_t rows) const {
    return numbers_.on_device().first(rows * numbers_in_row_);
  }

 private:
  /// A host array with its twin.
  template <class T>
  struct Twin {
    std::vector<T> host;
    Mirror<T> mirror;

    Twin(Device& device, std::size_t size) : host(size), mirror(device, host) {}
    DeviceSpan<T> on_device() const { return mirror.on_device(); }
  };

  /// Each returns the count of entries so far.
  std::size_t add_row(const Dataset& data, Range row, std::size_t entries);
  std::size_t add_numbers(const Dataset& data, Range numbers, std::size_t entries,
                          std::size_t sample);
  std::size_t add_slots(const Dataset& data, Range row, std::size_t entries, std::size_t sample);

  bool bias_;
  bool numbers_have_keys_;
  std::size_t leading_numbers_;
  std::size_t slots_in_row_;  // These three are 0 without dense layers.
  std::size_t numbers_in_row_;
  std::size_t dense_rows_;
  std::size_t shards_;
  std::size_t target_stride_;
  KeyList keys_;
  std::vector<Key> all_keys_;
  Routes routes_;
  Twin<std::uint32_t> rows_;
  Twin<float> targets_;
  Twin<std::uint64_t> starts_;
  Twin<std::uint32_t> columns_;
  Twin<float> values_;
  Twin<float> squares_;
  Twin<std::uint64_t> slot_starts_;
  Twin<float> numbers_;
};

}  // namespace drover
