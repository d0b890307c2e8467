#include "drover/core/cpu/product.h"

#include <algorithm>

#include "drover/core/cpu/gemm_skipping.h"

namespace drover::cpu {
namespace {

// Threads divide a product at multiples of any kernel's tile.
constexpr std::size_t kRowUnit = 8;
constexpr std::size_t kColumnUnit = 32;

Strided strided(const Matrix& m) {
  return m.is_transposed ? row_major(m.values.address(), m.rows).transposed()
                         : row_major(m.values.address(), m.columns);
}

/// oneDNN copies its operands into blocks first, which only a large product repays.
bool suits_library(const Gemm& g) {
  return std::min({g.m, g.n, g.k}) >= 64 && g.m * g.n * g.k >= std::size_t{1} << 26U;
}

void multiply_part(Library& library, Math math, std::size_t thread, const Gemm& g, bool relu) {
  const bool rounds = math == Math::bf16 && suits_library(g);
  const std::size_t skipping = rounds ? 0 : columns_worth_skipping(g);
  if (skipping == 0 && suits_library(g)) {
    library.multiply(thread, g);
    const ConstFloats bias{g.addend.values, g.addend.values == nullptr ? 0 : g.n};
    return finish_product({bias, relu}, g.c, g.m, g.n, g.c_stride);
  }
  if (skipping > 0) multiply_skipping(g.part({0, g.m}, {0, skipping}));
  if (skipping < g.n) multiply_dense(g.part({0, g.m}, {skipping, g.n}));
  finish_product({{}, relu}, g.c, g.m, g.n, g.c_stride);
}

}  // namespace

void multiply(const Team& team, Library& library, Math math, const Matrix& a, const Matrix& b,
              Epilogue epilogue, Floats product) {
  const Gemm g{a.rows,     b.columns,
               a.columns,  strided(a),
               strided(b), product.address(),
               b.columns,  {epilogue.bias.empty() ? nullptr : epilogue.bias.address(), 0}};
  // Threads that divide the columns each read all of `a`; those that divide the rows, all of `b`.
  const bool by_columns = g.n >= g.m && g.n >= kColumnUnit * team.size();
  const std::size_t extent = by_columns ? g.n : g.m;
  const std::size_t unit = by_columns ? kColumnUnit : kRowUnit;
  const double cycles = static_cast<double>(g.k * (by_columns ? g.m : g.n) * unit) / 32;
  const std::size_t threads = team.parts(ceil_div(extent, unit), cycles);
  team.run(threads, [&](std::size_t thread) {
    const Range mine = even_part(extent, threads, thread, unit);
    multiply_part(library, math, thread,
                  by_columns ? g.part({0, g.m}, mine) : g.part(mine, {0, g.n}), epilogue.relu);
  });
}

}  // namespace drover::cpu
