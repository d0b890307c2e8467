#include "drover/core/hdf5.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "drover/core/random.h"

#include "support/scratch.h"

namespace drover::test {

TEST_CASE("a dataset of any shape is written and read in any stretches" *
          doctest::test_suite("core")) {
  const Scratch scratch;
  hdf5::write_file(scratch.path() / "file.h5", [](const hdf5::Object& file) {
    for (std::uint64_t seed = 0; seed < 200; ++seed) {
      Random random(seed);
      hdf5::Dimensions shape(random.below(5));
      std::size_t size = 1;
      for (std::size_t& extent : shape) size *= extent = 1 + random.below(5);
      std::vector<std::int64_t> values(size);
      std::iota(values.begin(), values.end(), 1);

      const hdf5::Object dataset = file.create<std::int64_t>(std::to_string(seed), shape);
      for (std::size_t first = 0, count = 0; first < size; first += count) {
        count = 1 + random.below(size - first);
        const std::span<const std::int64_t> stretch = std::span(values).subspan(first, count);
        dataset.write_flat(first, stretch);
        std::vector<std::int64_t> read(count);
        dataset.read_flat(first, std::span(read));
        REQUIRE(std::ranges::equal(read, stretch));
      }
      REQUIRE(dataset.read<std::int64_t>() == values);
    }
  });
}

}  // namespace drover::test
