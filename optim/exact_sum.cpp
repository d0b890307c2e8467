#include "drover/optim/exact_sum.h"

#include <Eigen/Core>

#include <bit>
#include <cassert>
#include <cmath>
#include <limits>

namespace drover {

void ExactSum::add_squares(std::span<const float> values) {
  assert(values.size() % kBlock == 0);
  using Block = Eigen::Matrix<float, kBlock, 1>;  // A fixed size fixes the order of its sum.
  for (std::size_t first = 0; first < values.size(); first += kBlock) {
    add(Block::Map(&values[first]).squaredNorm());
  }
}

void ExactSum::add(float square) {
  const auto bits = std::bit_cast<std::uint32_t>(square);
  bins_[(bits >> 23U) & 0xffU] += (bits & 0x7fffffU) | 0x800000U;
}

ExactSum& ExactSum::operator+=(const ExactSum& other) {
  for (std::size_t exponent = 0; exponent < bins_.size(); ++exponent) {
    bins_[exponent] += other.bins_[exponent];
  }
  return *this;
}

double ExactSum::value() const {
  if (bins_.back() != 0) return std::numeric_limits<double>::infinity();
  double sum = 0;
  for (int exponent = 1; exponent < 255; ++exponent) {  // Bin 0 holds zeros and denormals.
    sum += std::ldexp(static_cast<double>(bins_[exponent]), exponent - 127 - 23);
  }
  return sum;
}

}  // namespace drover
