#include "drover/jobs/metrics/metrics_table.h"

#include <doctest/doctest.h>

#include "drover/core/random.h"

namespace drover::test {

TEST_CASE("a full table merges its older rows and keeps its totals" * doctest::test_suite("jobs")) {
  using Merge = Column::Merge;
  constexpr auto kReal = Column::Type::real;
  constexpr int kRows = 5000;
  MetricsTable table("t",
                     {{"step", "", kReal, Merge::last},
                      {"worker", "", kReal, Merge::key},
                      {"n", "", kReal, Merge::sum},
                      {"loss", "", kReal, Merge::mean, "n"},
                      {"peak", "", kReal, Merge::max}},
                     60);
  Random random(1);
  std::array<double, 3> weighted{};
  for (int step = 1; step <= kRows; ++step) {
    const double n = 1 + static_cast<double>(random.below(9));
    const double loss = random.uniform();
    weighted[step % 3] += n * loss;
    table.append({{"step", step},
                  {"worker", step % 3},
                  {"n", n},
                  {"loss", loss},
                  {"peak", step == 7 ? 1 : 0}});
    REQUIRE(table.size() <= 60);
  }
  double merged = 0;
  double peaks = 0;
  for (std::size_t row = 0; row < table.size(); ++row) {
    weighted[static_cast<int>(table.at(row, "worker"))] -=
        table.at(row, "n") * table.at(row, "loss");
    merged += table.at(row, "merged");
    peaks += table.at(row, "peak");
    if (row > 0) CHECK(table.at(row, "step") > table.at(row - 1, "step"));
    CHECK(table.at(row, "merged") <= 512);  // No stretch of the run is lost in one row.
  }
  for (const double left : weighted) CHECK(std::abs(left) < 1e-8);
  CHECK(merged == kRows);
  CHECK(peaks == 1);
  CHECK(table.at(table.size() - 1, "merged") == 1);
}

}  // namespace drover::test
