#include "drover/core/cpu/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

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

}  // namespace

void max_pool(const Team& team, const Sliding& w, ConstFloats input, Floats output) {
  for_each_image(team, w, input, [&](std::size_t image, std::size_t pooled) {
    for_each_position(w, [&](std::size_t position, const Overlap& rows, const Overlap& columns) {
      float* best = output.address() + pooled + position * w.channels;
      std::fill_n(best, w.channels, -std::numeric_limits<float>::infinity());
      for_each_pixel(w, rows, columns, [&](std::size_t pixel) {
        const float* x = input.address() + image + pixel;
#pragma omp simd
        for (std::size_t c = 0; c < w.channels; ++c) {
          best[c] = x[c] > best[c] || std::isnan(x[c]) ? x[c] : best[c];
        }
      });
    });
  });
}

void max_pool_backward(const Team& team, const Sliding& w, ConstFloats input, ConstFloats output,
                       ConstFloats output_grad, Floats input_grad) {
  constexpr std::size_t kChannelsAtOnce = 64;
  for_each_image(team, w, input, [&](std::size_t image, std::size_t pooled) {
    std::fill_n(input_grad.address() + image, w.image_size(), 0.0F);
    for_each_position(w, [&](std::size_t position, const Overlap& rows, const Overlap& columns) {
      for (std::size_t first = 0; first < w.channels; first += kChannelsAtOnce) {
        const std::size_t count = std::min(kChannelsAtOnce, w.channels - first);
        const std::size_t offset = pooled + position * w.channels + first;
        const float* best = output.address() + offset;
        std::array<float, kChannelsAtOnce> unclaimed;  // Zero once a pixel has taken it.
        std::copy_n(output_grad.address() + offset, count, unclaimed.begin());
        for_each_pixel(w, rows, columns, [&](std::size_t pixel) {
          const float* x = input.address() + image + pixel + first;
          float* grad = input_grad.address() + image + pixel + first;
#pragma omp simd
          for (std::size_t c = 0; c < count; ++c) {
            const float offered = unclaimed[c];
            const float claimed = x[c] == best[c] ? offered : 0.0F;
            grad[c] += claimed;
            unclaimed[c] = offered - claimed;
          }
        });
      }
    });
  });
}

}  // namespace drover::cpu
