#include "drover/rl/envs/shrinker.h"

#include <algorithm>
#include <cmath>

#include "drover/core/arithmetic.h"

namespace drover::rl {

Shrinker::Shrinker(const Shape& screen, std::size_t side)
    : screen_(screen),
      side_(side),
      down_(taps(screen.height, side)),
      across_(taps(screen.width, side)),
      rows_(side * screen.width * screen.channels),
      columns_(screen.width * side),
      sums_(side * side) {}

std::vector<Shrinker::Tap> Shrinker::taps(std::size_t from, std::size_t to) {
  std::vector<Tap> all;
  for (std::size_t at = 0; at < from * to;) {  // In units that both kinds of pixel are made of.
    const std::size_t end = std::min(round_up(at + 1, from), round_up(at + 1, to));
    all.push_back({at / to, at / from, static_cast<float>(end - at) / static_cast<float>(from)});
    at = end;
  }
  return all;
}

// Both passes add whole rows, which vectorises, so the picture is transposed between them.
void Shrinker::shrink(std::span<const std::uint8_t> screen, std::span<std::uint8_t> frame) {
  const auto blend = [](const std::vector<Tap>& taps, const auto* from, std::vector<float>& to,
                        std::size_t length) {
    std::ranges::fill(to, 0.0F);
    for (const Tap tap : taps) {
      float* sum = &to[tap.to * length];
#pragma omp simd
      for (std::size_t i = 0; i < length; ++i)
        sum[i] += tap.weight * static_cast<float>(from[tap.from * length + i]);
    }
  };

  const std::size_t width = screen_.width;
  const std::size_t channels = screen_.channels;
  blend(down_, screen.data(), rows_, width * channels);
  for (std::size_t y = 0; y < side_; ++y) {
    for (std::size_t x = 0; x < width; ++x) {
      const float* pixel = &rows_[(y * width + x) * channels];
      columns_[x * side_ + y] =  // The luma of ITU-R BT.601.
          channels == 1 ? pixel[0] : 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
    }
  }
  blend(across_, columns_.data(), sums_, side_);
  for (std::size_t y = 0; y < side_; ++y) {
    for (std::size_t x = 0; x < side_; ++x) {
      frame[y * side_ + x] = static_cast<std::uint8_t>(std::lrint(sums_[x * side_ + y]));
    }
  }
}

}  // namespace drover::rl
