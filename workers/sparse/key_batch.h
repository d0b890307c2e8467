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
};

/// Some sparse rows, with their features renumbered as positions among the batch's distinct keys.
/// The bias, if there is one, comes first.
class KeyBatch : Immovable {
 public:
  KeyBatch(Device& device, const TableModel& model, BatchBounds bounds, std::size_t shards);

  void assemble(const SampledRows& sampled);

  const Routes& keys() const { return routes_; }
  /// Its first `rows`, on the device.
  Batch first(std::size_t rows) const;
  /// Each of their values squared, if the model has factors.
  ConstFloats squares() const { return squares_.on_device(); }

 private:
  /// A host array with its twin.
  template <class T>
  struct Twin {
    std::vector<T> host;
    Mirror<T> mirror;

    Twin(Device& device, std::size_t size) : host(size), mirror(device, host) {}
    DeviceSpan<T> on_device() const { return mirror.on_device(); }
  };

  bool bias_;
  std::size_t shards_;
  KeyList keys_;
  Routes routes_;
  Twin<std::uint32_t> rows_;
  Twin<float> targets_;
  Twin<std::uint64_t> starts_;
  Twin<std::uint32_t> columns_;
  Twin<float> values_;
  Twin<float> squares_;
};

}  // namespace drover
