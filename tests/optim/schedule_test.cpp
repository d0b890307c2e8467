#include "drover/optim/schedule.h"

#include <doctest/doctest.h>

#include "drover/optim/exact_sum.h"

#include "support/arrays.h"

namespace drover::test {
TEST_SUITE_BEGIN("optim");

TEST_CASE("each decay, at known points") {
  const auto at = [](Decay decay, std::int64_t step) {
    return Schedule{2, decay, 0, {.steps = 100}}.after({step, 7 * step});
  };
  for (const std::string& name : decays().names()) CHECK(at(decays().at(name), 0) == 2);
  CHECK(at(Decay::constant, 99) == 2);
  CHECK(at(Decay::linear, 25) == doctest::Approx(1.5));
  CHECK(at(Decay::linear, 150) == 0);
  CHECK(at(Decay::cosine, 25) == doctest::Approx(1.70710678));
  CHECK(at(Decay::step, 49) == 2);
  CHECK(at(Decay::step, 50) == doctest::Approx(0.2));
  CHECK(at(Decay::step, 75) == doctest::Approx(0.02));
  CHECK(at(Decay::inverse_sqrt, 15) == doctest::Approx(0.5));
}

TEST_CASE("warm-up rises by steps, and the decay follows samples where it has them") {
  const Schedule schedule{1, Decay::linear, 4, {.steps = 5, .samples = 1000}};
  CHECK(schedule.after({0, 0}) == doctest::Approx(0.25));
  CHECK(schedule.after({1, 500}) == doctest::Approx(0.25));
  CHECK(schedule.after({3, 100}) == doctest::Approx(0.9));
}

TEST_CASE("an exact sum has the same bits however it is split") {
  Random random(1);
  std::vector<float> values = random_floats(random, 200 * ExactSum::kBlock);
  double plain = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::ldexp(values[i], static_cast<int>(i / ExactSum::kBlock % 60) - 40);
    plain += double{values[i]} * values[i];
  }
  ExactSum whole;
  whole.add_squares(values);
  CHECK(whole.value() == doctest::Approx(plain).epsilon(1e-6));
  for (std::size_t parts = 2; parts < 9; ++parts) {
    ExactSum total;
    for (std::size_t i = parts; i-- > 0;) {
      ExactSum part;
      part.add_squares(even_part(values.size(), parts, i, ExactSum::kBlock).of(std::span(values)));
      total += part;
    }
    CHECK(total.value() == whole.value());
  }
}

TEST_SUITE_END();
}  // namespace drover::test
