#include "drover/core/cpu/gemm_skipping.h"

#include <array>
#include <memory>

#include "drover/core/cpu/sparse_row.h"

namespace drover::cpu {
namespace {

// One row of `c` is summed at a time, from a panel of `b` that stays in the L1 cache. A strip of
// such rows stays in L2 while the panels of a block's slabs go by.
constexpr std::size_t kPackets = 8;
constexpr std::size_t kWidth = kPackets * kLanes;
constexpr std::size_t kDepth = 6144 / kWidth;
constexpr std::size_t kRows = 256;
constexpr std::size_t kSlabs = 1152 / kDepth;

struct Workspace {
  std::array<Nonzero, kRows * kSlabs * kDepth> nonzeros;
  std::array<std::array<std::span<const Nonzero>, kRows>, kSlabs> lists;
  alignas(64) std::array<float, kDepth * kWidth> panel;
  alignas(64) std::array<float, kRows * kWidth> strip;
};

/// Fetches a panel of `b` into the L2 cache, evenly over some steps.
class Prefetcher {
 public:
  Prefetcher(Strided b, std::size_t depth, std::size_t steps)
      : run_(b.values),
        stride_(std::max(b.row_stride, b.column_stride)),
        length_(b.column_stride == 1 ? kWidth : depth),
        runs_(depth * kWidth / length_),
        steps_(steps) {}

  void step() {
    for (owed_ += runs_; owed_ >= steps_; owed_ -= steps_, run_ += stride_) {
      for (std::size_t i = 0; i < length_; i += 16) __builtin_prefetch(run_ + i, 0, 2);
    }
  }

 private:
  const float* run_;
  std::size_t stride_, length_, runs_, steps_;
  std::size_t owed_ = 0;
};

Range terms_of(std::size_t slab, const Gemm& g) {
  return {slab * kDepth, std::min(g.k, (slab + 1) * kDepth)};
}

void list_block(const Gemm& g, Workspace& space) {
  constexpr std::size_t kLine = 16;
  Nonzero* next = space.nonzeros.data();
  for (std::size_t slab = 0; slab * kDepth < g.k; ++slab) {
    const Range terms = terms_of(slab, g);
    for (std::size_t first = 0; first < g.m; first += kLine) {
      const std::size_t rows = std::min(kLine, g.m - first);
      Strided a = g.a.from(first, terms.begin);
      if (a.column_stride != 1) {  // Its rows would each come through the same few cache sets.
        pack<kDepth, false>(a, rows, terms.size(), space.panel.data());
        a = row_major(space.panel.data(), kDepth);
      }
      for (std::size_t i = 0; i < rows; ++i) {
        space.lists[slab][first + i] = list_nonzeros(a.at(i, 0), terms.size(), kWidth, next);
        next += space.lists[slab][first + i].size();
      }
    }
  }
}

/// A product of at most kRows by kSlabs slabs.
void multiply_block(const Gemm& g, Workspace& space) {
  list_block(g, space);
  for (std::size_t j = 0; j < g.n; j += kWidth) {
    for (std::size_t slab = 0; slab * kDepth < g.k; ++slab) {
      const Range terms = terms_of(slab, g);
      const bool last = terms.end == g.k;
      pack<kWidth, false>(g.b.from(terms.begin, j), terms.size(), kWidth, space.panel.data());
      Prefetcher next_panel(last ? g.b.from(0, j + kWidth) : g.b.from(terms.end, j), kDepth, g.m);
      for (std::size_t i = 0; i < g.m; ++i) {
        float* sums = &space.strip[i * kWidth];
        float* c = g.c + i * g.c_stride + j;
        next_panel.step();
        for (std::size_t line = 0; last && line < kWidth; line += 16)
          __builtin_prefetch(c + 2 * g.c_stride + line, 1);
        multiply_row<kPackets>(space.lists[slab][i], space.panel.data(),
                               slab == 0 ? g.addend.from(i, j).values : sums, last ? c : sums);
      }
    }
  }
}

}  // namespace

std::size_t columns_worth_skipping(const Gemm& gemm) {
  const std::size_t columns = gemm.n / kWidth * kWidth;
  if (columns == 0 || gemm.k < 32 || gemm.m < 16) return 0;
  // Against the dense product's time: a nonzero costs about 1.3, and finding it 3 packets' worth.
  const double cost =
      1.3 * density(gemm.a, gemm.m, gemm.k) + 3.0 * kLanes / static_cast<double>(columns);
  return cost < 1 ? columns : 0;
}

void multiply_skipping(const Gemm& gemm) {
  // Most of its pages are never touched, unless the operand is large.
  thread_local const auto space = std::make_unique_for_overwrite<Workspace>();
  const std::size_t down = ceil_div(gemm.m, kRows);
  const std::size_t across = ceil_div(gemm.k, kSlabs * kDepth);
  for (std::size_t block = 0; block < down; ++block) {
    const Gemm rows = gemm.part(even_part(gemm.m, down, block, kLanes), {0, gemm.n});
    for (std::size_t part = 0; part < across; ++part)
      multiply_block(rows.slab(even_part(gemm.k, across, part, kDepth)), *space);
  }
}

}  // namespace drover::cpu
