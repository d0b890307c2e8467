#include "drover/core/cpu/winograd.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "drover/core/cpu/winograd_transforms.h"

namespace drover::cpu {
namespace winograd {
namespace {

constexpr std::size_t kCells = 36;
constexpr std::size_t kTilesInRegisters = kHas32Registers ? 12 : 6;
constexpr std::size_t kTilesAtOnce =
    48;  // They stay in the L2 cache, and repay reading the weights.

/// For each cell of a transformed tile, a matrix [rows, columns] as [column / kLanes, row, lane].
class Cells {
 public:
  Cells(std::size_t rows, std::size_t columns)
      : rows_(rows), columns_(columns), floats_(kCells * pitch()) {}

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  /// An odd cache line keeps the cells out of each other's cache sets.
  std::size_t pitch() const { return rows_ * columns_ + 16; }
  /// `column` is a multiple of kLanes.
  float* at(std::size_t cell, std::size_t row, std::size_t column) {
    return floats_.data() + cell * pitch() + column * rows_ + row * kLanes;
  }
  void zero() { std::fill_n(floats_.data(), kCells * pitch(), 0.0F); }

  auto reader(std::size_t row, std::size_t column) {
    return [first = at(0, row, column), step = pitch()](std::size_t y, std::size_t x) {
      return Lanes::at(first + (6 * y + x) * step);
    };
  }
  auto writer(std::size_t row, std::size_t column) {
    return [first = at(0, row, column), step = pitch()](std::size_t y, std::size_t x, Lanes value) {
      value.store(first + (6 * y + x) * step);
    };
  }

 private:
  std::size_t rows_, columns_;
  Packed floats_;
};

/// Calls body.operator()<Packets>(column) over the columns, two packets at a time if it can.
template <class Body>
void for_each_panel(std::size_t columns, const Body& body) {
  std::size_t column = 0;
  for (; column + 2 * kLanes <= columns; column += 2 * kLanes) body.template operator()<2>(column);
  if (column < columns) body.template operator()<1>(column);
}

/// c = a b, in one cell and for the first `tiles` rows. It may fill a few more.
void multiply_cell(std::size_t cell, std::size_t tiles, Cells& a, Cells& b, Cells& c) {
  const std::size_t depth = b.rows();
  for_each_panel(c.columns(), [&]<std::size_t Packets>(std::size_t column) {
    for (std::size_t tile = 0; tile < tiles; tile += kTilesInRegisters) {
      Sums<kTilesInRegisters, Packets> sums;
      const float* left = a.at(cell, tile, 0);
      const float* right = b.at(cell, 0, column);
      for (std::size_t done = 0; done < depth; done += kLanes, left += kTilesAtOnce * kLanes) {
#pragma GCC unroll 2
        for (std::size_t p = 0; p < kLanes; ++p, right += kLanes)
          sums.add(left + p, kLanes, right, depth * kLanes);
      }
      float* out = c.at(cell, tile, column);
      sums.for_each([&](std::size_t i, std::size_t j, const Packet& sum) {
        simd::pstore(out + (j * kTilesAtOnce + i) * kLanes, sum);
      });
    }
  });
}

/// c += transpose(a) b, in one cell and over the first `tiles` rows.
void accumulate_cell(std::size_t cell, std::size_t tiles, Cells& a, Cells& b, Cells& c) {
  constexpr std::size_t kRows = std::min<std::size_t>(kLanes, kHas32Registers ? 8 : 4);
  const std::size_t rows = c.rows();
  for_each_panel(c.columns(), [&]<std::size_t Packets>(std::size_t column) {
    for (std::size_t row = 0; row < rows; row += kRows) {
      Sums<kRows, Packets> sums;
      const float* left = a.at(cell, 0, row - row % kLanes) + row % kLanes;
      const float* right = b.at(cell, 0, column);
#pragma GCC unroll 2
      for (std::size_t p = 0; p < tiles * kLanes; p += kLanes)
        sums.add(left + p, 1, right + p, kTilesAtOnce * kLanes);
      float* out = c.at(cell, row, column);
      sums.for_each([&](std::size_t i, std::size_t j, const Packet& sum) {
        float* at = out + (j * rows + i) * kLanes;
        simd::pstore(at, simd::padd(simd::pload<Packet>(at), sum));
      });
    }
  });
}

/// A square of one image's pixels, which may hang over its edges.
template <class Float>
struct Square {
  Float* image;
  std::size_t height, width, channels;
  std::size_t top, left;  // Above or left of the image, these wrap round.

  bool has(std::size_t y, std::size_t x) const { return top + y < height && left + x < width; }
  Float* at(std::size_t y, std::size_t x) const {
    return image + ((top + y) * width + left + x) * channels;
  }
  bool is_blank(std::size_t y, std::size_t x) const {
    if (!has(y, x)) return true;
    const float* pixel = at(y, x);
    int any = 0;  // Unlike a search, this vectorises.
    for (std::size_t c = 0; c < channels; ++c) any |= pixel[c] != 0 ? 1 : 0;
    return any == 0;
  }
  auto reader(std::size_t channel) const {
    return [*this, channel](std::size_t y, std::size_t x) {
      return has(y, x) ? Lanes::at(at(y, x) + channel) : Lanes::zero();
    };
  }
};

class Winograd final : public Convolution {
 public:
  Winograd(Team team, const Sliding& window, std::size_t filters)
      : team_(team),
        window_(window),
        channels_(window.channels),
        filters_(filters),
        out_height_(window.out_height()),
        out_width_(window.out_width()),
        tiles_in_image_(ceil_div(out_height_, 4) * ceil_div(out_width_, 4)),
        weights_(channels_, filters),
        transposed_(filters, channels_),
        scratch_(team.size(),
                 {{kTilesAtOnce, channels_}, {kTilesAtOnce, filters}, {channels_, filters}}) {}

  void forward(ConstFloats input, ConstFloats weights, Epilogue epilogue, Floats output) override {
    transform_weights(weights.address());
    const std::size_t tiles = input.size() / window_.image_size() * tiles_in_image_;
    for_each_group(tiles, 1, [&](Scratch& scratch, Range group) {
      transform_inputs(input.address(), group, scratch.inputs);
      for (std::size_t cell = 0; cell < kCells; ++cell)
        multiply_cell(cell, group.size(), scratch.inputs, weights_, scratch.products);
      write_outputs(scratch.products, epilogue, group, output.address());
      clean_blank_patches(input.address(), epilogue, group, output.address());
    });
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    if (!input_grad.empty()) transpose_weights(weights.address());
    for (Scratch& scratch : scratch_) scratch.has_weights_grad = false;
    // Neighbouring tiles add to the same inputs' gradient, so a thread takes whole images.
    const std::size_t tiles = input.size() / window_.image_size() * tiles_in_image_;
    for_each_group(tiles, tiles_in_image_, [&](Scratch& scratch, Range group) {
      if (!std::exchange(scratch.has_weights_grad, true)) scratch.weights_grad.zero();
      transform_inputs(input.address(), group, scratch.inputs);
      transform_output_grads(output_grad.address(), group, scratch.products);
      for (std::size_t cell = 0; cell < kCells; ++cell) {
        accumulate_cell(cell, group.size(), scratch.inputs, scratch.products, scratch.weights_grad);
        if (input_grad.empty()) continue;
        multiply_cell(cell, group.size(), scratch.products, transposed_, scratch.inputs);
      }
      if (!input_grad.empty()) add_input_grads(scratch.inputs, group, input_grad.address());
    });
    write_weights_grad(weights_grad.address());
  }

 private:
  struct Scratch {
    Cells inputs;    // B' d B, or its gradient; as [tile, channel].
    Cells products;  // [tile, filter]
    Cells weights_grad;
    bool has_weights_grad = false;
  };
  struct Tile {
    std::size_t image, y, x;  // Of its first output.
  };

  /// Calls body(scratch, some tiles). Threads divide them at multiples of `unit`.
  template <class Body>
  void for_each_group(std::size_t tiles, std::size_t unit, const Body& body) {
    const std::size_t threads =
        team_.parts(tiles / unit, static_cast<double>(unit * channels_ * filters_) * 2);
    team_.run(threads, [&](std::size_t thread) {
      const Range mine = even_part(tiles, threads, thread, unit);
      for (std::size_t first = mine.begin; first < mine.end; first += kTilesAtOnce)
        body(scratch_[thread], Range{first, std::min(mine.end, first + kTilesAtOnce)});
    });
  }

  /// Calls visit(place in the group, tile).
  template <class Visit>
  [[gnu::always_inline]] void for_each_tile(Range group, const Visit& visit) const {
    const std::size_t across = ceil_div(out_width_, 4);
    const std::size_t within = group.begin % tiles_in_image_;
    Tile tile{group.begin / tiles_in_image_, within / across * 4, within % across * 4};
    for (std::size_t i = 0; i < group.size(); ++i) {
      visit(i, tile);
      tile.x += 4;
      if (tile.x >= out_width_) tile = {tile.image, tile.y + 4, 0};
      if (tile.y >= out_height_) tile = {tile.image + 1, 0, 0};
    }
  }

  template <class Float>
  Square<Float> inputs_of(Float* images, Tile tile) const {
    return {images + tile.image * window_.image_size(),
            window_.height,
            window_.width,
            channels_,
            tile.y - window_.padding,
            tile.x - window_.padding};
  }
  template <class Float>
  Square<Float> outputs_of(Float* images, Tile tile) const {
    return {images + tile.image * out_height_ * out_width_ * filters_,
            out_height_,
            out_width_,
            filters_,
            tile.y,
            tile.x};
  }

  [[gnu::flatten]] void transform_inputs(const float* input, Range group, Cells& cells) const {
    for_each_tile(group, [&](std::size_t i, Tile tile) {
      const Square square = inputs_of(input, tile);
      for (std::size_t c = 0; c < square.channels; c += kLanes)
        transform<6, 6, from_input>(square.reader(c), cells.writer(i, c));
    });
  }

  [[gnu::flatten]] void transform_output_grads(const float* grad, Range group, Cells& cells) const {
    for_each_tile(group, [&](std::size_t i, Tile tile) {
      const Square square = outputs_of(grad, tile);
      for (std::size_t f = 0; f < square.channels; f += kLanes)
        transform<4, 6, from_output>(square.reader(f), cells.writer(i, f));
    });
  }

  [[gnu::flatten]] void write_outputs(Cells& cells, Epilogue epilogue, Range group,
                                      float* output) const {
    const ConstFloats bias = epilogue.bias;
    const Lanes floor = Lanes::all(epilogue.relu ? 0 : -INFINITY);
    for_each_tile(group, [&](std::size_t i, Tile tile) {
      const Square square = outputs_of(output, tile);
      for (std::size_t f = 0; f < square.channels; f += kLanes) {
        const Lanes start = bias.empty() ? Lanes::zero() : Lanes::at(bias.address() + f);
        transform<6, 4, to_output>(cells.reader(i, f),
                                   [&](std::size_t y, std::size_t x, Lanes sum) {
                                     if (square.has(y, x))
                                       (start + sum).at_least(floor).store(square.at(y, x) + f);
                                   });
      }
    });
  }

  /// A patch of zeros must give exactly the bias. Rounding leaves a trace of its tile's other
  /// pixels, which would open a ReLU on a blank background while the bias is still zero.
  void clean_blank_patches(const float* input, Epilogue epilogue, Range group,
                           float* output) const {
    for_each_tile(group, [&](std::size_t, Tile tile) {
      const Square in = inputs_of(input, tile);
      // Every patch has one of these pixels.
      if (!in.is_blank(2, 2) && !in.is_blank(2, 3) && !in.is_blank(3, 2) && !in.is_blank(3, 3))
        return;
      const Square out = outputs_of(output, tile);
      for (std::size_t i = 0; i < 16; ++i) {
        bool blank = out.has(i / 4, i % 4);
        for (std::size_t cell = 0; blank && cell < 9; ++cell)
          blank = in.is_blank(i / 4 + cell / 3, i % 4 + cell % 3);
        if (!blank) continue;
        std::fill_n(out.at(i / 4, i % 4), filters_, 0.0F);
        finish_product(epilogue, out.at(i / 4, i % 4), 1, filters_, 0);
      }
    });
  }

  [[gnu::flatten]] void add_input_grads(Cells& cells, Range group, float* grad) const {
    for_each_tile(group, [&](std::size_t i, Tile tile) {
      const Square square = inputs_of(grad, tile);
      const bool first_down = tile.y == 0;
      const bool first_across = tile.x == 0;
      for (std::size_t c = 0; c < square.channels; c += kLanes) {
        transform<6, 6, to_input>(cells.reader(i, c), [&](std::size_t y, std::size_t x, Lanes sum) {
          if (!square.has(y, x)) return;
          float* at = square.at(y, x) + c;
          // Earlier tiles have written the two rows and the two columns that they share with it.
          const bool shared = (y < 2 && !first_down) || (x < 2 && !first_across);
          (shared ? Lanes::at(at) + sum : sum).store(at);
        });
      }
    });
  }

  /// Calls body(row, column) for each packet of a matrix.
  template <class Body>
  void for_each_packet(const Cells& cells, const Body& body) const {
    team_.split(cells.rows(), 16 * static_cast<double>(cells.columns()), 1, [&](Range rows) {
      for (std::size_t column = 0; column < cells.columns(); column += kLanes) {
        for (std::size_t row = rows.begin; row < rows.end; ++row) body(row, column);
      }
    });
  }

  std::size_t weight_at(std::size_t y, std::size_t x, std::size_t c, std::size_t f) const {
    return ((3 * y + x) * channels_ + c) * filters_ + f;
  }

  void transform_weights(const float* weights) {
    for_each_packet(weights_, [&](std::size_t c, std::size_t f) {
      transform<3, 6, from_weights>(
          [&](std::size_t y, std::size_t x) { return Lanes::at(weights + weight_at(y, x, c, f)); },
          weights_.writer(c, f));
    });
  }

  void transpose_weights(const float* weights) {
    for_each_packet(transposed_, [&](std::size_t f, std::size_t c) {
      const auto read = [&](std::size_t y, std::size_t x) {
        std::array<float, kLanes> column;
        for (std::size_t i = 0; i < kLanes; ++i) column[i] = weights[weight_at(y, x, c + i, f)];
        return Lanes::at(column.data());
      };
      transform<3, 6, from_weights>(read, transposed_.writer(f, c));
    });
  }

  void write_weights_grad(float* grad) {
    for_each_packet(weights_, [&](std::size_t c, std::size_t f) {
      const auto read = [&](std::size_t y, std::size_t x) {
        Lanes sum = Lanes::zero();
        for (Scratch& scratch : scratch_) {
          if (scratch.has_weights_grad) sum = sum + scratch.weights_grad.reader(c, f)(y, x);
        }
        return sum;
      };
      transform<6, 3, to_weights>(read, [&](std::size_t y, std::size_t x, Lanes value) {
        value.store(grad + weight_at(y, x, c, f));
      });
    });
  }

  Team team_;
  Sliding window_;
  std::size_t channels_, filters_;
  std::size_t out_height_, out_width_;
  std::size_t tiles_in_image_;
  Cells weights_;                 // G g G', as [channel, filter],
  Cells transposed_;              // and as [filter, channel].
  std::vector<Scratch> scratch_;  // One for each thread.
};

}  // namespace
}  // namespace winograd

bool suits_winograd(const Sliding& w, std::size_t filters) {
  // With fewer channels, the transforms cost what they save.
  return w.kernel == 3 && w.stride == 1 && w.channels % 16 == 0 && filters % 16 == 0;
}

std::unique_ptr<Convolution> make_winograd(Team team, const Sliding& window, std::size_t filters) {
  return std::make_unique<winograd::Winograd>(team, window, filters);
}

}  // namespace drover::cpu
