#include "drover/workers/cluster/assigner.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "support/arrays.h"

namespace drover::test {
namespace {

constexpr std::size_t kPoints = 150;

/// Lloyd's step, by its definition.
struct Assignment {
  std::vector<std::uint32_t> nearest;
  std::vector<double> distances, counts, offsets;

  Assignment(const std::vector<float>& rows, const std::vector<float>& centres,
             std::size_t features) {
    const std::size_t clusters = centres.size() / features;
    counts.resize(clusters), offsets.resize(centres.size());
    for (std::size_t i = 0; i < kPoints; ++i) {
      const auto gap = [&](std::size_t j, std::size_t k) {
        return static_cast<double>(centres[j * clusters + k]) - rows[i * features + j];
      };
      std::vector<double> squares(clusters);
      for (std::size_t at = 0; at < centres.size(); ++at)
        squares[at % clusters] += std::pow(gap(at / clusters, at % clusters), 2);
      const std::size_t k = std::ranges::min_element(squares) - squares.begin();
      nearest.push_back(k), distances.push_back(squares[k]), ++counts[k];
      for (std::size_t j = 0; j < features; ++j) offsets[j * clusters + k] += gap(j, k);
    }
  }
};

TEST_SUITE("device") {
  TEST_CASE("k-means gives each row its nearest centre, and the first of equal ones") {
    const std::unique_ptr<Device> device = make_device();
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      Random random(seed);
      const std::size_t features = 1 + random.below(70);
      const std::size_t clusters = 2 + random.below(70);
      const std::vector<float> rows = random_floats(random, kPoints * features, 0.6);
      std::vector<float> centres = random_floats(random, features * clusters);
      for (std::size_t j = 1; j <= features; ++j)
        centres[j * clusters - 1] = centres[(j - 1) * clusters];

      std::vector<std::uint64_t> starts{0};
      std::vector<std::uint32_t> columns;
      std::vector<float> values;
      for (std::size_t at = 0; at < rows.size(); ++at) {
        if (rows[at] != 0) columns.push_back(at % features), values.push_back(rows[at]);
        if ((at + 1) % features == 0) starts.push_back(values.size());
      }
      std::vector<std::uint32_t> numbers(kPoints);
      std::iota(numbers.begin(), numbers.end(), 0);
      const auto row_starts = to_device(*device, starts);
      const auto cell_columns = to_device(*device, columns);
      const bool sparse = seed % 2 == 1;
      const auto cells = to_device(*device, sparse ? values : rows);
      const auto chosen = to_device(*device, numbers);
      Batch batch{.rows = chosen.span(), .dense = cells.span()};
      if (sparse)
        batch.sparse = {row_starts.span(), cell_columns.span(), cells.span(), chosen.span()};

      const Problem problem{.storage = sparse ? Storage::sparse : Storage::floats,
                            .shape = {features}};
      const auto model = to_device(*device, centres);
      kmeans::Assigner assigner(*device, problem, clusters, kPoints);
      assigner.begin(model.span());
      assigner.assign(batch);
      assigner.add(batch);
      const DeviceArray<float> offsets(*device, centres.size());
      assigner.write_offsets(offsets.span(), 1);

      const Assignment want(rows, centres, features);
      CHECK(assigner.nearest() == want.nearest);
      CHECK(assigner.counts() == want.counts);
      check_close(assigner.distances(), want.distances, 1e-5);
      check_close(to_host(*device, offsets.span()), want.offsets, 1e-4);
    }
  }
}

}  // namespace
}  // namespace drover::test
