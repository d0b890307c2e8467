#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace drover {

/// A sum of squares that does not depend on how its terms were split or ordered, so that shards
/// clip by the same factor however many of them there are. It is plain bytes, fit for a message.
class ExactSum {
 public:
  /// Values are rounded in blocks of this many, so splits must fall on its multiples.
  static constexpr std::size_t kBlock = 64;

  void add_squares(std::span<const float> values);
  /// For terms that are split anywhere.
  void add(float square);
  ExactSum& operator+=(const ExactSum& other);
  double value() const;

 private:
  /// Integer sums of significands, one for each float exponent: exact for 2^40 blocks.
  std::array<std::uint64_t, 256> bins_{};
};

}  // namespace drover
