#include "drover/optim/compression.h"

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "drover/core/error.h"

namespace drover {
namespace {

using Coding = Compression::Kind;

struct Entry {
  std::uint32_t index;  // Within its range.
  float value;
};

/// Ordered as the absolute values are.
std::uint32_t magnitude(float value) {
  return std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
}

std::size_t count_kept(double fraction, std::size_t size) {
  const auto count = static_cast<std::size_t>(std::llround(fraction * static_cast<double>(size)));
  return std::min(size, std::max<std::size_t>(1, count));
}

template <class Narrow>
void send_rounded(std::span<float> residual, std::span<std::byte> wire) {
  auto* sent = reinterpret_cast<Narrow*>(wire.data());
  const auto most = static_cast<float>(std::numeric_limits<Narrow>::max());
  for (std::size_t i = 0; i < residual.size(); ++i) {
    sent[i] = Narrow(std::clamp(residual[i], -most, most));
    residual[i] -= static_cast<float>(sent[i]);
  }
}

template <class Narrow>
bool round_all(std::span<const float> values, std::span<std::byte> wire) {
  auto* sent = reinterpret_cast<Narrow*>(wire.data());
  const auto most = static_cast<float>(std::numeric_limits<Narrow>::max());
  std::size_t too_large = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    sent[i] = Narrow(values[i]);
    too_large += std::abs(values[i]) > most ? 1 : 0;
  }
  return too_large == 0;
}

void require_whole(bool whole) {
  if (!whole) throw Error("a compressed message is malformed; check that all ranks run one drover");
}

template <class Narrow>
void add_rounded(std::span<const std::byte> wire, float weight, std::span<float> sum) {
  require_whole(wire.size() == sum.size() * sizeof(Narrow));
  const auto* sent = reinterpret_cast<const Narrow*>(wire.data());
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += weight * static_cast<float>(sent[i]);
}

void add_entries(std::span<const std::byte> wire, float weight, std::span<float> sum) {
  require_whole(wire.size() % sizeof(Entry) == 0);
  for (const Entry& entry :
       std::span(reinterpret_cast<const Entry*>(wire.data()), wire.size() / sizeof(Entry))) {
    require_whole(entry.index < sum.size());
    sum[entry.index] += weight * entry.value;
  }
}

}  // namespace

std::size_t Compression::bytes_for(std::size_t floats) const {
  if (kind == Coding::top_k) return count_kept(fraction, floats) * sizeof(Entry);
  return floats * (lossy() ? 2 : sizeof(float));
}

Compressor::Compressor(Compression compression, std::size_t size) : compression_(compression) {
  const bool top_k = compression.kind == Coding::top_k;
  if (top_k && size > std::numeric_limits<std::uint32_t>::max()) {
    throw InputError("--compress topk takes at most 4,294,967,295 parameters; use bf16");
  }
  residual_.resize(size);
  if (top_k) {  // Pages that are never used cost nothing.
    chosen_.reserve(size);
    magnitudes_.reserve(size);
  }
}

void Compressor::take(std::span<const float> gradient, float scale) {
  for (std::size_t i = 0; i < residual_.size(); ++i) residual_[i] += scale * gradient[i];
  if (compression_.kind == Coding::top_k && !residual_.empty()) choose_largest();
}

void Compressor::choose_largest() {
  const std::size_t k = count_kept(compression_.fraction, residual_.size());

  // A histogram of the leading bits leaves few more than k candidates to select among.
  constexpr unsigned kDropped = 19;
  std::array<std::uint32_t, 1U << (31 - kDropped)> histogram{};
  for (const float value : residual_) ++histogram[magnitude(value) >> kDropped];
  std::uint32_t bin = histogram.size();
  for (std::size_t above = 0; above < k;) above += histogram[--bin];

  chosen_.clear();
  magnitudes_.clear();
  for (std::uint32_t i = 0; i < residual_.size(); ++i) {
    if (magnitude(residual_[i]) < bin << kDropped) continue;
    chosen_.push_back(i);
    magnitudes_.push_back(magnitude(residual_[i]));
  }
  const auto kth = magnitudes_.begin() + static_cast<std::ptrdiff_t>(k - 1);
  std::ranges::nth_element(magnitudes_, kth, std::greater());
  std::ptrdiff_t ties = std::count(magnitudes_.begin(), kth + 1, *kth);  // Lower indices win them.
  std::erase_if(chosen_, [&](std::uint32_t i) {
    return magnitude(residual_[i]) < *kth || (magnitude(residual_[i]) == *kth && ties-- <= 0);
  });
}

std::span<const std::uint32_t> Compressor::chosen_in(Range range) const {
  return {std::ranges::lower_bound(chosen_, range.begin),
          std::ranges::lower_bound(chosen_, range.end)};
}

std::size_t Compressor::bytes_of(Range range) const {
  return compression_.kind == Coding::top_k ? chosen_in(range).size() * sizeof(Entry)
                                            : compression_.bytes_for(range.size());
}

void Compressor::send(Range range, std::span<std::byte> wire) {
  if (compression_.kind == Coding::fp16)
    return send_rounded<Eigen::half>(range.of(residual()), wire);
  if (compression_.kind == Coding::bf16) {
    return send_rounded<Eigen::bfloat16>(range.of(residual()), wire);
  }
  auto* entry = reinterpret_cast<Entry*>(wire.data());
  for (const std::uint32_t i : chosen_in(range)) {
    *entry++ = {static_cast<std::uint32_t>(i - range.begin), std::exchange(residual_[i], 0.0F)};
  }
}

void add_decompressed(Compression compression, std::span<const std::byte> wire, float weight,
                      std::span<float> sum) {
  switch (compression.kind) {
    case Coding::none:
      return add_rounded<float>(wire, weight, sum);
    case Coding::fp16:
      return add_rounded<Eigen::half>(wire, weight, sum);
    case Coding::bf16:
      return add_rounded<Eigen::bfloat16>(wire, weight, sum);
    case Coding::top_k:
      return add_entries(wire, weight, sum);
  }
}

bool round_weights(Coding kind, std::span<const float> weights, std::span<std::byte> wire) {
  return kind == Coding::fp16 ? round_all<Eigen::half>(weights, wire)
                              : round_all<Eigen::bfloat16>(weights, wire);
}

}  // namespace drover
