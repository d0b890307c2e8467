#include "drover/optim/local_step_control.h"

#include <doctest/doctest.h>

#include "drover/core/error.h"

namespace drover::test {
namespace {

/// After five rounds with `overshoots` of 100, and an agreement of `q`.
std::int64_t adapted(std::int64_t steps, std::int64_t overshoots, double q) {
  LocalStepControl control(steps);
  for (int round = 0; round < 5; ++round) {
    CHECK(control.steps() == steps);
    control.observe({100, overshoots, q, 1});
  }
  return control.steps();
}

}  // namespace

TEST_SUITE_BEGIN("optim");

TEST_CASE("local steps halve, double or stay, within their bounds") {
  CHECK(adapted(16, 50, 0.2) == 8);
  CHECK(adapted(16, 63, 1.0) == 8);
  CHECK(adapted(16, 55, 0.9) == 32);
  CHECK(adapted(16, 57, 0.9) == 16);
  CHECK(adapted(16, 50, 0.7) == 16);
  CHECK(adapted(3, 99, 0.0) == 2);
  CHECK(adapted(40, 0, 1.0) == 64);
}

TEST_CASE("rounds in which nothing moves change nothing") {
  LocalStepControl control(16);
  for (int round = 0; round < 5; ++round) control.observe({});
  CHECK(control.steps() == 16);
  CHECK_THROWS_AS(control.restore(std::vector<double>{0, 0, 0, 0, 0, 0}), Error);
}

TEST_SUITE_END();

}  // namespace drover::test
