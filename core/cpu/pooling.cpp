#include "drover/core/cpu/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "drover/core/cpu/window.h"

namespace drover::cpu {
namespace {

/// Calls visit(input offset, output offset) for each image.
template <class Visit>
void for_each_image(const Team& team, const Sliding& w, ConstFloats input, const Visit& visit) {
  const std::size_t size = w.image_size();
  team.split(input.size() / size, static_cast<double>(size), 1, [&](Range images) {
    for (std::size_t n = images.begin; n < images.end; ++n) {
      visit(n * size, n * w.positions() * w.channels);
    }
  });
}

/// Calls visit(offset in the image) for each pixel under a window, in reading order.
template <class Visit>
void for_each_pixel(const Sliding& w, const Overlap& rows, const Overlap& columns,
                    const Visit& visit) {
  for (std::size_t y = rows.pixels.begin; y < rows.pixels.end; ++y) {
    for (std::size_t x = columns.pixels.begin; x < columns.pixels.end; ++x) {
      visit((y * w.width + x) * w.channels);
    }
  }
}

/// Calls visit(first, count) over the channels. The count is a constant, so that a piece's loops
/// become a few instructions on registers.
template <class Visit>
void for_each_piece(std::size_t channels, const Visit& visit) {
  constexpr std::size_t kPiece = 16;
  std::size_t first = 0;
  for (; first + kPiece <= channels; first += kPiece)
    visit(first, std::integral_constant<std::size_t, kPiece>());
  for (; first + 4 <= channels; first += 4) visit(first, std::integral_constant<std::size_t, 4>());
  for (; first < channels; ++first) visit(first, std::integral_constant<std::size_t, 1>());
}

}  // namespace

void max_pool(const Team& team, const Sliding& w, ConstFloats input, Floats output) {
  for_each_image(team, w, input, [&](std::size_t image, std::size_t pooled) {
    for_each_position(w, [&](std::size_t position, const Overlap& rows, const Overlap& columns) {
      for_each_piece(w.channels, [&]<class Count>(std::size_t first, Count) {
        std::array<float, Count::value> best;
        best.fill(-std::numeric_limits<float>::infinity());
        for_each_pixel(w, rows, columns, [&](std::size_t pixel) {
          const float* x = input.address() + image + pixel + first;
#pragma omp simd
          for (std::size_t c = 0; c < Count::value; ++c)
            best[c] = x[c] > best[c] || std::isnan(x[c]) ? x[c] : best[c];
        });
        std::ranges::copy(best, output.address() + pooled + position * w.channels + first);
      });
    });
  });
}

void max_pool_backward(const Team& team, const Sliding& w, ConstFloats input, ConstFloats output,
                       ConstFloats output_grad, Floats input_grad) {
  for_each_image(team, w, input, [&](std::size_t image, std::size_t pooled) {
    std::fill_n(input_grad.address() + image, w.image_size(), 0.0F);
    for_each_position(w, [&](std::size_t position, const Overlap& rows, const Overlap& columns) {
      for_each_piece(w.channels, [&]<class Count>(std::size_t first, Count) {
        const std::size_t offset = pooled + position * w.channels + first;
        const float* best = output.address() + offset;
        std::array<float, Count::value> unclaimed;  // Zero once a pixel has taken it.
        std::copy_n(output_grad.address() + offset, Count::value, unclaimed.begin());
        for_each_pixel(w, rows, columns, [&](std::size_t pixel) {
          const float* x = input.address() + image + pixel + first;
          float* grad = input_grad.address() + image + pixel + first;
#pragma omp simd
          for (std::size_t c = 0; c < Count::value; ++c) {
            const float offered = unclaimed[c];
            const float claimed = x[c] == best[c] ? offered : 0.0F;
            grad[c] += claimed;
            unclaimed[c] = offered - claimed;
          }
        });
      });
    });
  });
}

}  // namespace drover::cpu
