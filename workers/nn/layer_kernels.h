#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "drover/core/portable.h"
#include "drover/core/random.h"

// The layers' element-wise arithmetic, apart from the rest of them, which nvcc need not see.
namespace drover::layers {

struct ReluFunction {
  static constexpr const char* kTorch = "nn.ReLU()";
  DROVER_HOST_DEVICE static float value(float x) { return x < 0 ? 0.0F : x; }  // Keeps a NaN.
  DROVER_HOST_DEVICE static float chain(float y, float dy) { return y <= 0 ? 0.0F : dy; }
};

struct TanhFunction {
  static constexpr const char* kTorch = "nn.Tanh()";
  DROVER_HOST_DEVICE static float value(float x) {
#ifdef DROVER_CUDA_MODULE
    return tanhf(x);
#else
    // The C library's is a call for each element, and this vectorises. With 2x = n ln 2 + r,
    // e^2x - 1 = 2^n (e^r - 1) + 2^n - 1, which loses no digits near 0.
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
    const float t = 2 * (x > 10 ? 10 : x < -10 ? -10 : x);
    const float rounded = t * std::numbers::log2e_v<float> + kRounder;
    const float r = t - (rounded - kRounder) * std::numbers::ln2_v<float>;
    const auto power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(rounded) + 127) << 23U);
    const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    const float grown = power * r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail))) + (power - 1);
    return grown / (grown + 2);
#endif
  }
  DROVER_HOST_DEVICE static float chain(float y, float dy) {
    return (1 - y * y) * dy;
  }
};

template <class Function>
struct ActivateKernel {
  const float* x;
  float* y;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const { y[i] = Function::value(x[i]); }
};

template <class Function>
struct ChainKernel {
  const float* y;
  const float* dy;
  float* dx;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const { dx[i] = Function::chain(y[i], dy[i]); }
};

struct ShortcutKernel {
  const float* x;
  float* y;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const { y[i] += x[i]; }
};

/// The mask is a function of the key, so the backward pass redraws it instead of storing it.
struct DropoutKernel {
  const float* from;
  float* to;
  std::uint64_t key;
  float rate;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    to[i] = unit_float(random_bits(key, i)) < rate ? 0.0F : from[i] * (1 / (1 - rate));
  }
};

/// Copies images into others of another size, moved down and right by an offset that may be
/// negative. What has no source becomes zero. It runs on [image and y, x and channel] of `to`.
struct ReframeKernel {
  const float* from;
  float* to;
  std::int64_t from_height, from_row, to_height, to_row;  // Rows are counted in floats.
  std::int64_t down, right;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t column) const {
    const std::int64_t image = static_cast<std::int64_t>(row) / to_height;
    const std::int64_t y = static_cast<std::int64_t>(row) % to_height - down;
    const std::int64_t x = static_cast<std::int64_t>(column) - right;
    const bool inside = y >= 0 && y < from_height && x >= 0 && x < from_row;
    to[row * to_row + column] = inside ? from[(image * from_height + y) * from_row + x] : 0.0F;
  }
};

}  // namespace drover::layers
