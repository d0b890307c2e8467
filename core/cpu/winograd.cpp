#include "drover/core/cpu/winograd.h"

#include <array>

namespace drover::cpu {
namespace {

constexpr std::size_t kCells = 16;
constexpr std::size_t kTilesAtOnce =
    48;  // They stay in the L2 cache, and repay packing the weights.

/// The room for a tile's cells. An odd line keeps tiles out of each other's cache sets.
constexpr std::size_t pitch_for(std::size_t depth) {
  return kCells * depth + 16;
}

/// A packet that std::array can hold.
struct Lanes {
  Packet packet;

  static Lanes at(const float* from) { return {simd::ploadu<Packet>(from)}; }
  void store(float* to) const { simd::pstoreu(to, packet); }
  Lanes operator+(const Lanes& other) const { return {simd::padd(packet, other.packet)}; }
  Lanes operator-(const Lanes& other) const { return {simd::psub(packet, other.packet)}; }
  Lanes halved() const { return {simd::pmul(packet, simd::pset1<Packet>(0.5F))}; }
};

template <std::size_t Side>
using Line = std::array<Lanes, Side>;

constexpr auto kG = [](const Line<3>& g) {
  return Line<4>{g[0], (g[0] + g[2] + g[1]).halved(), (g[0] + g[2] - g[1]).halved(), g[2]};
};
constexpr auto kB = [](const Line<4>& d) {
  return Line<4>{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
};
constexpr auto kA = [](const Line<4>& m) {
  return Line<2>{m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
};

/// Applies `map` along both axes of a square of read(y, x), and calls write(y, x, result).
template <std::size_t In, std::size_t Out, class Map, class Read, class Write>
[[gnu::always_inline]] inline void transform(const Map& map, const Read& read, const Write& write) {
  std::array<Line<In>, Out> columns;
#pragma GCC unroll 4
  for (std::size_t y = 0; y < In; ++y) {
    Line<In> row;
    for (std::size_t x = 0; x < In; ++x) row[x] = read(y, x);
    const Line<Out> mapped = map(row);
    for (std::size_t x = 0; x < Out; ++x) columns[x][y] = mapped[x];
  }
#pragma GCC unroll 4
  for (std::size_t x = 0; x < Out; ++x) {
    const Line<Out> mapped = map(columns[x]);
    for (std::size_t y = 0; y < Out; ++y) write(y, x, mapped[y]);
  }
}

}  // namespace

bool Winograd::suits(const Sliding& w, std::size_t filters) {
  // With fewer channels, the transforms cost what they save.
  return w.kernel == 3 && w.stride == 1 && w.channels % 16 == 0 && filters % 16 == 0;
}

Winograd::Winograd(Team team, const Sliding& window, std::size_t filters)
    : team_(team),
      window_(window),
      filters_(filters),
      tiles_across_(ceil_div(window.out_width(), 2)),
      tiles_in_image_(ceil_div(window.out_height(), 2) * tiles_across_),
      weights_(kCells * window.channels * filters),
      zeros_(std::max(window.channels, filters)),
      scratch_(team.size(), {Packed(kTilesAtOnce * pitch_for(window.channels)),
                             Packed(kTilesAtOnce * pitch_for(filters))}) {}

void Winograd::forward(ConstFloats input, ConstFloats weights, ConstFloats bias, Floats output) {
  const std::size_t channels = window_.channels;
  const std::size_t tiles = input.size() / window_.image_size() * tiles_in_image_;
  const std::size_t threads = team_.parts(tiles, static_cast<double>(channels * filters_));
  transform_weights(weights.address());
  team_.run(threads, [&](std::size_t thread) {
    float* inputs = scratch_[thread].inputs.data();
    float* products = scratch_[thread].products.data();
    const Range mine = even_part(tiles, threads, thread);
    for (std::size_t first = mine.begin; first < mine.end; first += kTilesAtOnce) {
      const std::size_t count = std::min(kTilesAtOnce, mine.end - first);
      for (std::size_t i = 0; i < count; ++i)
        transform_input(input.address(), tile_at(first + i), inputs + i * pitch_for(channels));
      for (std::size_t cell = 0; cell < kCells; ++cell) {
        multiply_dense({count,
                        filters_,
                        channels,
                        row_major(inputs + cell * channels, pitch_for(channels)),
                        row_major(weights_.data() + cell * channels * filters_, filters_),
                        products + cell * filters_,
                        pitch_for(filters_),
                        {}});
      }
      for (std::size_t i = 0; i < count; ++i) {
        transform_output(products + i * pitch_for(filters_),
                         bias.empty() ? zeros_.data() : bias.address(), tile_at(first + i),
                         output.address());
      }
    }
  });
}

Winograd::Tile Winograd::tile_at(std::size_t index) const {
  const std::size_t within = index % tiles_in_image_;
  return {index / tiles_in_image_, within / tiles_across_ * 2, within % tiles_across_ * 2};
}

void Winograd::transform_weights(const float* weights) {
  const std::size_t size = window_.channels * filters_;
  float* cells = weights_.data();
  team_.split(size, 4, kLanes, [&](Range range) {
    for (std::size_t i = range.begin; i < range.end; i += kLanes) {
      transform<3, 4>(
          kG,
          [&](std::size_t y, std::size_t x) { return Lanes::at(weights + (3 * y + x) * size + i); },
          [&](std::size_t y, std::size_t x, Lanes u) { u.store(cells + (4 * y + x) * size + i); });
    }
  });
}

void Winograd::transform_input(const float* input, Tile tile, float* cells) const {
  const Sliding w = window_;
  std::array<const float*, kCells> pixels{};
  for (std::size_t cell = 0; cell < kCells; ++cell) {
    const std::size_t y = tile.y + cell / 4 - w.padding;  // On the padding, these wrap round.
    const std::size_t x = tile.x + cell % 4 - w.padding;
    pixels[cell] = y < w.height && x < w.width
                       ? input + ((tile.image * w.height + y) * w.width + x) * w.channels
                       : zeros_.data();
  }
  for (std::size_t c = 0; c < w.channels; c += kLanes) {
    transform<4, 4>(
        kB, [&](std::size_t y, std::size_t x) { return Lanes::at(pixels[4 * y + x] + c); },
        [&](std::size_t y, std::size_t x, Lanes v) {
          v.store(cells + (4 * y + x) * w.channels + c);
        });
  }
}

void Winograd::transform_output(const float* cells, const float* bias, Tile tile,
                                float* output) const {
  const std::size_t height = window_.out_height();
  const std::size_t width = window_.out_width();
  const std::size_t filters = filters_;
  float* corner = output + ((tile.image * height + tile.y) * width + tile.x) * filters;
  for (std::size_t f = 0; f < filters; f += kLanes) {
    transform<4, 2>(
        kA,
        [&](std::size_t y, std::size_t x) { return Lanes::at(cells + (4 * y + x) * filters + f); },
        [&](std::size_t y, std::size_t x, Lanes sum) {
          if (tile.y + y < height && tile.x + x < width)
            (sum + Lanes::at(bias + f)).store(corner + (y * width + x) * filters + f);
        });
  }
}

}  // namespace drover::cpu
