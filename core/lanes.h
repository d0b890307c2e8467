#pragma once

#include <cmath>
#include <cstddef>

// What a kernel of Device::for_each_row can do with the lanes that share its row: a warp on a GPU,
// and this on a CPU. Every lane makes the same calls, and gets the same results. A lane always has
// the same columns, so it may read what it wrote in an earlier call.
namespace drover {

struct OneLane {
  /// True in one lane, which does what must be done once for the row.
  bool leads() const { return true; }

  template <class Visit>
  void for_each(std::size_t columns, Visit visit) const {
#pragma omp simd
    for (std::size_t j = 0; j < columns; ++j) visit(j);
  }

  template <class Term>
  auto sum(std::size_t columns, Term term) const {
    decltype(term(0)) total = 0;
#pragma omp simd reduction(+ : total)
    for (std::size_t j = 0; j < columns; ++j) total += term(j);
    return total;
  }

  /// It may miss a NaN.
  template <class Term>
  float max(std::size_t columns, Term term) const {
    float most = -INFINITY;
    for (std::size_t j = 0; j < columns; ++j) most = term(j) > most ? term(j) : most;
    return most;
  }
};

template <class Kernel, class Lanes = OneLane>
concept RowKernel = requires(const Kernel kernel, Lanes lanes) {
  kernel.run(std::size_t{0}, lanes);
};

}  // namespace drover
