#pragma once

#include <cstdint>
#include <optional>

#include "drover/core/operands.h"

namespace drover {

/// Some rows of a data set, on a device.
struct Batch {
  DeviceSpan<const std::uint32_t> rows;  ///< Which ones.
  ConstFloats targets;                   ///< Of the whole data set, each followed by its weight.
  ConstFloats dense;                     ///< [rows, features], unless they are sparse.
  std::optional<SparseMatrix> sparse;

  std::size_t size() const { return rows.size(); }
};

}  // namespace drover
