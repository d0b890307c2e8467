#pragma once

#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#endif

#include <cmath>
#include <cstddef>

namespace drover::cuda {

namespace cg = cooperative_groups;

/// The lanes that share a row, as core/lanes.h describes them. Lane l has columns l, l + 32, and so
/// on, so that they read neighbouring floats together. Their sums are added in a fixed order.
class Warp {
 public:
  static constexpr unsigned kLanes = 32;

  __device__ bool leads() const { return lane_ == 0; }

  template <class Visit>
  __device__ void for_each(std::size_t columns, Visit visit) const {
    for (std::size_t j = lane_; j < columns; j += kLanes) visit(j);
  }

  template <class Term>
  __device__ auto sum(std::size_t columns, Term term) const {
    decltype(term(0)) total = 0;
    for (std::size_t j = lane_; j < columns; j += kLanes) total += term(j);
    return reduce(total, cg::plus<decltype(total)>());
  }

  template <class Term>
  __device__ float max(std::size_t columns, Term term) const {
    float most = -INFINITY;
    for (std::size_t j = lane_; j < columns; j += kLanes) most = fmaxf(most, term(j));
    return reduce(most, cg::greater<float>());
  }

 private:
  template <class T, class Combine>
  __device__ static T reduce(T mine, Combine combine) {
    return cg::reduce(cg::tiled_partition<kLanes>(cg::this_thread_block()), mine, combine);
  }

  unsigned lane_ = threadIdx.x % kLanes;
};

}  // namespace drover::cuda
