#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "drover/core/portable.h"

namespace drover::layers {

#ifdef DROVER_CUDA_MODULE
struct Exponential {
  float x;

  DROVER_HOST_DEVICE explicit Exponential(float of) : x(of > 87 ? 87 : of) {}
  DROVER_HOST_DEVICE float value() const { return expf(x); }
  DROVER_HOST_DEVICE float minus_one() const { return expm1f(x); }
};
#else
/// e^x, as 2^n + 2^n (e^r - 1) where x = n ln 2 + r. The C library's is a call for each element,
/// and this vectorises. It holds x between -87 and 87, where the result is a normal float.
struct Exponential {
  float power;  ///< 2^n
  float rest;

  explicit Exponential(float x) {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
    const float t = x > 87 ? 87 : x < -87 ? -87 : x;
    const float rounded = t * std::numbers::log2e_v<float> + kRounder;
    const float r = t - (rounded - kRounder) * std::numbers::ln2_v<float>;
    const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(rounded) + 127) << 23U);
    rest = power * r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  }

  float value() const { return power + rest; }
  /// It loses no digits near 0.
  float minus_one() const { return rest + (power - 1); }
};
#endif

// An activation's `chain` gives the gradient of its input x, from that of its output y. It takes y
// where that is enough, and x if `kChainsFromInput`.

struct ReluFunction {
  static constexpr const char* kTorch = "nn.ReLU()";
  static constexpr bool kChainsFromInput = false;
  DROVER_HOST_DEVICE static float value(float x) { return x < 0 ? 0.0F : x; }  // Keeps a NaN.
  DROVER_HOST_DEVICE static float chain(float y, float dy) { return y <= 0 ? 0.0F : dy; }
};

struct TanhFunction {
  static constexpr const char* kTorch = "nn.Tanh()";
  static constexpr bool kChainsFromInput = false;
  DROVER_HOST_DEVICE static float value(float x) {
    const float grown = Exponential(2 * x).minus_one();
    return grown / (grown + 2);
  }
  DROVER_HOST_DEVICE static float chain(float y, float dy) { return (1 - y * y) * dy; }
};

struct SigmoidFunction {
  static constexpr const char* kTorch = "nn.Sigmoid()";
  static constexpr bool kChainsFromInput = false;
  DROVER_HOST_DEVICE static float value(float x) { return 1 / (1 + Exponential(-x).value()); }
  DROVER_HOST_DEVICE static float chain(float y, float dy) { return y * (1 - y) * dy; }
};

/// x sigmoid(x)
struct SiluFunction {
  static constexpr const char* kTorch = "nn.SiLU()";
  static constexpr bool kChainsFromInput = true;
  DROVER_HOST_DEVICE static float value(float x) { return x * SigmoidFunction::value(x); }
  DROVER_HOST_DEVICE static float chain(float x, float dy) {
    const float gate = SigmoidFunction::value(x);
    return gate * (1 + x * (1 - gate)) * dy;
  }
};

/// x P(X < x), where X is standard normal.
struct GeluFunction {
  static constexpr const char* kTorch = "nn.GELU()";
  static constexpr bool kChainsFromInput = true;
  DROVER_HOST_DEVICE static float value(float x) { return x * below(x); }
  DROVER_HOST_DEVICE static float chain(float x, float dy) {
    return (below(x) + x * density(x)) * dy;
  }

  DROVER_HOST_DEVICE static float density(float x) {
    return 0.39894228F * Exponential(-x * x / 2).value();
  }
  /// To within 7.5e-8 (Abramowitz and Stegun, 26.2.17).
  DROVER_HOST_DEVICE static float below(float x) {
    const float t = 1 / (1 + 0.2316419F * std::fabs(x));
    const float higher = 1.781477937F + t * (-1.821255978F + t * 1.330274429F);
    const float tail = density(x) * t * (0.319381530F + t * (-0.356563782F + t * higher));
    return x < 0 ? tail : 1 - tail;
  }
};

template <class Function>
struct ActivateKernel {
  const float* x;
  float* y;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const { y[i] = Function::value(x[i]); }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(x, y); }
};

template <class Function>
struct ChainKernel {
  const float* at;
  const float* dy;
  float* dx;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const { dx[i] = Function::chain(at[i], dy[i]); }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(at, dy, dx); }
};

}  // namespace drover::layers
