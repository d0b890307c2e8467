#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>
#include <utility>

#include "drover/core/portable.h"

namespace drover {

/// What a stream is for. The values are part of every run's result: append, never renumber.
enum class Purpose : std::uint8_t {
  weights = 1,
  shuffle,
  dropout,
  synthetic,
  simulation,
  selection,
  partition,
  speeds,
  environment,
  actions,
  sweep,
  augmentation,
  statistics,
  minibatches,
  perturbations
};

/// SplitMix64's finaliser: a bijection that spreads each input bit over the output.
DROVER_HOST_DEVICE inline std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

/// Draw number `index` of the stream `key`. Draws can be made in any order, on any device.
DROVER_HOST_DEVICE inline std::uint64_t random_bits(std::uint64_t key, std::uint64_t index) {
  return mix_bits(key + (index + 1) * 0x9e3779b97f4a7c15ULL);
}

/// In [0, 1).
DROVER_HOST_DEVICE inline float unit_float(std::uint64_t bits) {
  return static_cast<float>(static_cast<std::int32_t>(bits >> 40U)) * 0x1p-24F;
}

inline std::uint64_t stream_key(std::uint64_t seed, Purpose purpose, std::uint64_t worker = 0,
                                std::uint64_t counter = 0) {
  const std::uint64_t key = random_bits(mix_bits(seed), static_cast<std::uint64_t>(purpose));
  return random_bits(random_bits(key, worker), counter);
}

/// A stream read in order. Unlike <random>'s distributions, it gives the same numbers with every
/// standard library, and it has no state worth saving: a stream is remade from its key.
class Random {
 public:
  explicit Random(std::uint64_t key) : key_(key) {}

  std::uint64_t bits() { return random_bits(key_, index_++); }

  /// In [0, bound). The bias of the remainder is under bound / 2^64.
  std::size_t below(std::size_t bound) { return bits() % bound; }

  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(bits() >> 11U) * 0x1p-53);
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  template <class T>
  void shuffle(std::span<T> items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::uint64_t key_;
  std::uint64_t index_ = 0;
};

}  // namespace drover
