#include "cuda/emulator/product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "drover/core/arithmetic.h"

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"

namespace drover::emulator {
namespace {

constexpr std::size_t kTile = 8;

/// In strips of kTile rows, each of them column after column.
std::vector<float> pack(const Operand& m, unsigned bits) {
  std::vector<float> strips(round_up(m.rows, kTile) * m.columns);
  if (strips.empty()) return strips;
  const auto* values = static_cast<const float*>(open_storage(m.address));
  for (std::size_t first = 0; first < m.rows; first += kTile) {
    for (std::size_t j = 0; j < m.columns; ++j) {
      for (std::size_t i = first; i < std::min(m.rows, first + kTile); ++i) {
        const float x = values[m.transposed ? i * m.leading + j : j * m.leading + i];
        strips[first * m.columns + j * kTile + i - first] = rounded(x, bits);
      }
    }
  }
  return strips;
}

using Tile = std::array<std::array<float, kTile>, kTile>;

Tile multiply_strips(const float* a, const float* b, std::size_t depth) {
  Tile sums{};
  for (std::size_t p = 0; p < depth; ++p) {
    for (std::size_t j = 0; j < kTile; ++j) {
      float* column = sums[j].data();
#pragma omp simd
      for (std::size_t i = 0; i < kTile; ++i) column[i] += a[p * kTile + i] * b[p * kTile + j];
    }
  }
  return sums;
}

void run(const Product& p) {
  const std::vector<float> left = pack(p.a, p.bits);
  const std::vector<float> right = pack(p.b.flipped(), p.bits);
  auto* out = static_cast<float*>(open_storage(p.c.address));
  const auto* bias = p.bias == nullptr ? nullptr : static_cast<const float*>(open_storage(p.bias));
  const float alpha = p.alpha * (settings().fault == "wrong_gemm" ? 1.01F : 1);
  const std::size_t depth = p.a.columns;
  for (std::size_t column = 0; column < p.c.columns; column += kTile) {
    for (std::size_t row = 0; row < p.c.rows; row += kTile) {
      const Tile sums =
          multiply_strips(left.data() + row * depth, right.data() + column * depth, depth);
      for (std::size_t j = 0; j < std::min(kTile, p.c.columns - column); ++j) {
        for (std::size_t i = 0; i < std::min(kTile, p.c.rows - row); ++i) {
          float& x = out[(column + j) * p.c.leading + row + i];
          x = alpha * sums[j][i] + (p.beta == 0 ? 0 : p.beta * x) +
              (bias == nullptr ? 0 : bias[row + i]);
          if (p.relu) x = std::fmax(x, 0.0F);
        }
      }
    }
  }
}

/// What cuBLAS does not check, and a GPU may not notice.
const char* problem_with(const Product& p, int device) {
  for (const Operand& m :
       {p.a, p.b, p.c, Operand{p.bias, p.c.rows, p.bias == nullptr ? 0U : 1U, 0}}) {
    if (m.extent() > 0 && !is_allocated(device, m.address, m.extent() * sizeof(float)))
      return "an operand of a product does not lie in one allocation of its device";
  }
  return p.a.overlaps(p.c) || p.b.overlaps(p.c) ? "a product overlaps its input" : nullptr;
}

}  // namespace

float rounded(float x, unsigned bits) {
  if (bits == kFp32Bits || !std::isfinite(x)) return x;
  const std::uint32_t unit = 1U << (kFp32Bits - bits);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + unit / 2) & -unit);
}

Node Product::node() const {
  std::string kernel = a.transposed ? "gemm t" : "gemm n";  // cuBLAS chooses one by the shape.
  kernel += b.transposed ? 't' : 'n';
  for (const std::size_t size : {a.rows, a.columns, b.columns})
    kernel += ' ' + std::to_string(size);
  return {kernel, [product = *this](Stream& stream) {
            ++stats().gemms;
            stream.add_kernel([product, problem = problem_with(product, stream.device())] {
              problem == nullptr ? run(product) : crash(problem);
              return true;
            });
          }};
}

}  // namespace drover::emulator
