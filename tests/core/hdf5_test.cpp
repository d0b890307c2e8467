#include "drover/core/hdf5.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "drover/core/checksum.h"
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

TEST_CASE("a large file's checksum is whole, in whatever order its datasets were filled" *
          doctest::test_suite("core")) {
  const Scratch scratch;
  std::vector<float> values(100'003);
  std::iota(values.begin(), values.end(), 1);
  hdf5::write_file(scratch.path() / "a.h5", [&](const hdf5::Object& file) {
    const std::array datasets{file.create<float>("one", {60, values.size()}),
                              file.create<double>("other", {60, values.size()})};
    for (std::size_t row = 60; row-- > 0;) {
      for (const hdf5::Object& dataset : datasets)
        dataset.write_flat<float>(row * values.size(),
                                  std::span(values).first(row % 7 == 0 ? 9 : values.size()));
    }
  });
  CHECK(verify_checksum(scratch.path() / "a.h5") == Checksum::whole);
}

}  // namespace drover::test
