#include "drover/workers/data/partition.h"

#include <doctest/doctest.h>

#include <cmath>

namespace drover::test {

TEST_CASE("a class's shares have the variance of their Dirichlet distribution" *
          doctest::test_suite("workers")) {
  constexpr std::size_t kOwners = 5;
  constexpr int kClasses = 600;
  constexpr int kRows = 400;
  for (const double alpha : {1e-5, 0.1, 1.0, 30.0}) {
    Dealer dealer({Partition::Kind::dirichlet, alpha, kOwners, 7}, 2);
    double variance = 0;
    for (int label = 0; label < kClasses; ++label) {
      std::vector<double> shares(kOwners);
      for (int row = 0; row < kRows; ++row)
        shares.at(dealer.owner_of(label * kRows + row, label)) += 1.0 / kRows;
      for (const double share : shares) variance += std::pow(share - 0.2, 2) / (kClasses * kOwners);
    }
    const double of_the_draw = 0.2 * 0.8 / (kOwners * alpha + 1);
    CHECK(variance / (of_the_draw + (0.2 * 0.8 - of_the_draw) / kRows) ==
          doctest::Approx(1).epsilon(0.05));
  }
}

}  // namespace drover::test
