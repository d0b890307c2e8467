#include "drover/workers/data/tabular/short_number.h"

#include <doctest/doctest.h>

#include <cstdlib>
#include <string>

#include "drover/core/random.h"

namespace drover::test {

TEST_CASE("a short number has the bits that strtod gives" * doctest::test_suite("workers")) {
  Random random(1);
  const auto digits = [&](std::uint64_t count) {
    std::string text;
    while (text.size() < count) text += static_cast<char>('0' + random.below(10));
    return text;
  };
  for (int trial = 0; trial < 20'000; ++trial) {
    const std::uint64_t whole = random.below(10);
    const std::uint64_t part = random.below(10);
    const std::string number = std::string(trial % 2 == 0 ? 1 : 0, '-') + digits(whole) +
                               (part > 0 ? "." : "") + digits(part);
    const std::string text = number + ",\xff/:0123456789012345";
    double value = 0;
    const char* end = read_short_number(text.data(), text.data() + text.size(), '.', value);
    REQUIRE((end != nullptr) == (whole > 0 && whole < 8 && part < 8));
    if (end == nullptr) continue;
    REQUIRE(end == text.data() + number.size());
    REQUIRE(std::bit_cast<std::uint64_t>(value) ==
            std::bit_cast<std::uint64_t>(std::strtod(number.c_str(), nullptr)));
  }
}

}  // namespace drover::test
