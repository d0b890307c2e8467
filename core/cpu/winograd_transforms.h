#pragma once

#include <array>

#include "drover/core/cpu/simd.h"

// Winograd's F(4, 3) at the points 0, a, -a, b, -b and infinity, and the adjoints that carry
// gradients back. These points round much less than the usual 1 and 2 (Barabasz et al., 2020).
namespace drover::cpu::winograd {

/// A packet that std::array can hold.
struct Lanes {
  Packet packet;

  static Lanes at(const float* from) { return {simd::ploadu<Packet>(from)}; }
  static Lanes all(float value) { return {simd::pset1<Packet>(value)}; }
  static Lanes zero() { return all(0); }
  /// It keeps a NaN, as std::max does in its first argument.
  Lanes at_least(const Lanes& floor) const { return {simd::pmax(packet, floor.packet)}; }
  void store(float* to) const { simd::pstoreu(to, packet); }
  Lanes operator+(const Lanes& other) const { return {simd::padd(packet, other.packet)}; }
  Lanes operator-(const Lanes& other) const { return {simd::psub(packet, other.packet)}; }
  Lanes operator*(float factor) const { return {simd::pmul(packet, simd::pset1<Packet>(factor))}; }
};

template <std::size_t Length>
using Line = std::array<Lanes, Length>;

inline constexpr float kA = 0.625F, kB = 1.5F;
inline constexpr float kAa = kA * kA, kBb = kB * kB;
// For each point, one over the product of its distances from the others.
inline constexpr float kAtZero = 1 / (kAa * kBb);
inline constexpr float kAtA = 1 / (2 * kAa * (kAa - kBb));
inline constexpr float kAtB = 1 / (2 * kBb * (kBb - kAa));

/// G g
[[gnu::always_inline]] inline Line<6> from_weights(const Line<3>& g) {
  const Lanes even_a = g[0] + g[2] * kAa, even_b = g[0] + g[2] * kBb;
  return {g[0] * kAtZero,
          (even_a + g[1] * kA) * kAtA,
          (even_a - g[1] * kA) * kAtA,
          (even_b + g[1] * kB) * kAtB,
          (even_b - g[1] * kB) * kAtB,
          g[2]};
}

[[gnu::always_inline]] inline Line<3> to_weights(const Line<6>& u) {
  const Lanes sum_a = (u[1] + u[2]) * kAtA, sum_b = (u[3] + u[4]) * kAtB;
  return {u[0] * kAtZero + sum_a + sum_b, (u[1] - u[2]) * (kA * kAtA) + (u[3] - u[4]) * (kB * kAtB),
          sum_a * kAa + sum_b * kBb + u[5]};
}

/// B' d
[[gnu::always_inline]] inline Line<6> from_input(const Line<6>& d) {
  const Lanes even_a = d[4] - d[2] * kBb, odd_a = d[3] - d[1] * kBb;
  const Lanes even_b = d[4] - d[2] * kAa, odd_b = d[3] - d[1] * kAa;
  return {d[4] - d[2] * (kAa + kBb) + d[0] * (kAa * kBb),
          even_a + odd_a * kA,
          even_a - odd_a * kA,
          even_b + odd_b * kB,
          even_b - odd_b * kB,
          d[5] - d[3] * (kAa + kBb) + d[1] * (kAa * kBb)};
}

[[gnu::always_inline]] inline Line<6> to_input(const Line<6>& v) {
  const Lanes sum_a = v[1] + v[2], odd_a = (v[1] - v[2]) * kA;
  const Lanes sum_b = v[3] + v[4], odd_b = (v[3] - v[4]) * kB;
  return {v[0] * (kAa * kBb),
          v[5] * (kAa * kBb) - odd_a * kBb - odd_b * kAa,
          v[0] * -(kAa + kBb) - sum_a * kBb - sum_b * kAa,
          odd_a + odd_b - v[5] * (kAa + kBb),
          v[0] + sum_a + sum_b,
          v[5]};
}

/// A' m
[[gnu::always_inline]] inline Line<4> to_output(const Line<6>& m) {
  const Lanes sum_a = m[1] + m[2], odd_a = m[1] - m[2];
  const Lanes sum_b = m[3] + m[4], odd_b = m[3] - m[4];
  return {m[0] + sum_a + sum_b, odd_a * kA + odd_b * kB, sum_a * kAa + sum_b * kBb,
          m[5] + odd_a * (kAa * kA) + odd_b * (kBb * kB)};
}

[[gnu::always_inline]] inline Line<6> from_output(const Line<4>& y) {
  const Lanes even_a = y[0] + y[2] * kAa, odd_a = y[1] + y[3] * kAa;
  const Lanes even_b = y[0] + y[2] * kBb, odd_b = y[1] + y[3] * kBb;
  return {y[0], even_a + odd_a * kA, even_a - odd_a * kA, even_b + odd_b * kB, even_b - odd_b * kB,
          y[3]};
}

/// Applies a map along both axes of a square of read(y, x), and calls write(y, x, result).
template <std::size_t In, std::size_t Out, Line<Out> (*Map)(const Line<In>&), class Read,
          class Write>
[[gnu::always_inline]] inline void transform(const Read& read, const Write& write) {
  std::array<Line<In>, Out> columns;
#pragma GCC unroll 6
  for (std::size_t y = 0; y < In; ++y) {
    Line<In> row;
#pragma GCC unroll 6
    for (std::size_t x = 0; x < In; ++x) row[x] = read(y, x);
    const Line<Out> mapped = Map(row);
#pragma GCC unroll 6
    for (std::size_t x = 0; x < Out; ++x) columns[x][y] = mapped[x];
  }
#pragma GCC unroll 6
  for (std::size_t x = 0; x < Out; ++x) {
    const Line<Out> mapped = Map(columns[x]);
#pragma GCC unroll 6
    for (std::size_t y = 0; y < Out; ++y) write(y, x, mapped[y]);
  }
}

}  // namespace drover::cpu::winograd
