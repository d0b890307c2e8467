#include "drover/optim/compression.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/random.h"

namespace drover::test {
namespace {

using Coding = Compression::Kind;

/// What servers that hold `parts` ranges make of a push.
std::vector<float> transmit(Compression how, Compressor& compressor,
                            std::span<const float> gradient, std::size_t parts) {
  std::vector<float> received(gradient.size());
  compressor.take(gradient);
  for (std::size_t part = 0; part < parts; ++part) {
    const Range range = even_part(gradient.size(), parts, part);
    std::vector<std::byte> wire(compressor.bytes_of(range));
    compressor.send(range, wire);
    add_decompressed(how, wire, 1, range.of(std::span(received)));
  }
  return received;
}

}  // namespace

TEST_SUITE_BEGIN("optim");

TEST_CASE("all that was sent, plus the residual, is the sum of the gradients") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const Compression how{std::array{Coding::fp16, Coding::bf16, Coding::top_k}[seed % 3],
                          random.uniform()};
    std::vector<float> gradient(1 + random.below(200));
    std::vector<double> owed(gradient.size());
    const double scale = std::pow(10, random.uniform(-9, 6));  // Past both ends of fp16.
    Compressor compressor(how, gradient.size());
    for (int push = 0; push < 10; ++push) {
      for (float& g : gradient) g = static_cast<float>(scale * random.normal());
      const std::vector<float> sent = transmit(how, compressor, gradient, 1 + random.below(4));
      for (std::size_t i = 0; i < owed.size(); ++i) owed[i] += double{gradient[i]} - sent[i];
    }
    for (std::size_t i = 0; i < owed.size(); ++i) {
      REQUIRE(std::abs(owed[i] - compressor.residual()[i]) < 1e-5 * scale);
    }
  }
}

TEST_CASE("top-k sends the k largest, and the lower index of a tie") {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed);
    std::vector<float> gradient(100);
    for (float& g : gradient)
      g = static_cast<float>(std::round(random.normal() * (seed % 2 == 0 ? 3 : 1e4)));
    const std::size_t k = 1 + random.below(100);
    std::vector<std::size_t> order(100);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return -std::abs(gradient[i]); });
    std::vector<float> expected(100);
    for (std::size_t i = 0; i < k; ++i) expected[order[i]] = gradient[order[i]];

    const Compression how{Coding::top_k, static_cast<double>(k) / 100};
    Compressor compressor(how, 100);
    REQUIRE(transmit(how, compressor, gradient, 3) == expected);
    REQUIRE(compressor.bytes_of({0, 100}) == 8 * k);
  }
}

TEST_CASE("a malformed push is refused") {
  std::vector<float> sum(4);
  const std::array<std::uint32_t, 2> entry{4, 0};
  CHECK_THROWS_AS(add_decompressed({Coding::top_k}, std::as_bytes(std::span(entry)), 1, sum),
                  Error);
  CHECK_THROWS_AS(add_decompressed({Coding::none}, std::as_bytes(std::span(entry)), 1, sum), Error);
}

TEST_SUITE_END();

}  // namespace drover::test
