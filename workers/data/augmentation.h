#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "drover/core/device_array.h"
#include "drover/workers/data/batch.h"
#include "drover/workers/data/shape.h"

namespace drover {

/// Random changes to training images, as --augment lists them.
struct Augmentation {
  bool crop = false;
  std::optional<std::size_t> padding;  ///< Of the crop. By default an eighth of the shorter side.
  bool flip = false;

  /// Reads "crop[:PAD],flip", a part of that, or "none".
  static Augmentation parse(std::string_view text);

  bool any() const { return crop || flip; }
  /// Throws an InputError unless it can be done to such samples.
  void require_fit(const Shape& shape) const;
};

class Augmenter {
 public:
  Augmenter(Device& device, const Augmentation& augmentation, const Shape& shape,
            std::size_t max_rows);

  /// The same key gives the same changes. The result lasts until the next call.
  Batch apply(Batch batch, std::uint64_t key) const;

 private:
  Device& device_;
  Shape shape_;
  std::size_t padding_;
  bool flip_;
  DeviceArray<float> images_;
};

}  // namespace drover
