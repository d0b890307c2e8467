#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/device_span.h"
#include "drover/core/portable.h"

// Descriptions of what a Device computes on.
namespace drover {

/// How far a device may round the inputs of its matrix products and convolutions, to use faster
/// units: TF32 keeps 10 bits of mantissa, and bfloat16 keeps 7. Sums and results are float32.
enum class Math : std::uint8_t { fp32, tf32, bf16 };

/// A dense row-major matrix, or the transpose of one.
struct Matrix {
  ConstFloats values;
  std::size_t rows = 0;
  std::size_t columns = 0;
  bool is_transposed = false;  ///< `values` then holds [columns, rows].

  Matrix transposed() const { return {values, columns, rows, !is_transposed}; }
};

/// What is done to a product before it is stored.
struct Epilogue {
  ConstFloats bias;  ///< Added to each row, unless it is empty.
  bool relu = false;
};

/// Chosen rows of a matrix in compressed sparse row form.
struct SparseMatrix {
  DeviceSpan<const std::uint64_t> starts;  ///< Stored row r is [starts[r], starts[r + 1]).
  DeviceSpan<const std::uint32_t> columns;
  ConstFloats values;
  DeviceSpan<const std::uint32_t> rows;  ///< The stored rows that make up this matrix, in order.
};

/// A square window sliding over images. Images are channels-last: [image, y, x, channel].
struct Sliding {
  std::size_t height = 0;
  std::size_t width = 0;
  std::size_t channels = 0;
  std::size_t kernel = 0;
  std::size_t stride = 1;
  std::size_t padding = 0;

  DROVER_HOST_DEVICE std::size_t out_height() const {
    return (height + 2 * padding - kernel) / stride + 1;
  }
  DROVER_HOST_DEVICE std::size_t out_width() const {
    return (width + 2 * padding - kernel) / stride + 1;
  }
  DROVER_HOST_DEVICE std::size_t positions() const { return out_height() * out_width(); }
  DROVER_HOST_DEVICE std::size_t image_size() const { return height * width * channels; }
  DROVER_HOST_DEVICE std::size_t patch_size() const { return kernel * kernel * channels; }
};

}  // namespace drover
