#include "drover/core/text.h"

#include <doctest/doctest.h>

#include "drover/core/files.h"
#include "drover/core/random.h"
#include "drover/core/range.h"
#include "drover/core/spec.h"

#include "support/scratch.h"

namespace drover::test {
TEST_SUITE_BEGIN("core");

TEST_CASE("a number is the whole of its text") {
  CHECK(parse_real("+1") == 1.0);
  CHECK(parse_real("-.5e1") == -5.0);
  CHECK(parse_integer("+12") == 12);
  for (const char* text : {"", "+", "+-1", "1,5", "1 ", "0x10", "1e"}) CHECK(!parse_real(text));
  for (const char* text : {"1.0", "99999999999999999999"}) CHECK(!parse_integer(text));
}

TEST_CASE("a user's text cannot drive the terminal") {
  CHECK(quote("a\x1b[2J\n") == R"("a\x1b[2J\x0a")");
  CHECK(printable("données \xc2\x9b \xff \xed\xa0\x80") == R"(données \xc2\x9b \xff \xed\xa0\x80)");
  CHECK(quote(std::string(1000, 'x')).size() < 60);
}

TEST_CASE("figures are written for people") {
  CHECK(format_count(-1234567) == "-1,234,567");
  CHECK(format_count(100) == "100");
  CHECK(counted(2, "class") == "2 classes");
  CHECK(format_bytes(1536) == "1.5 KiB");
  CHECK(format_duration(3723) == "1:02:03");
  CHECK(format_duration(59.6) == "1:00");
}

TEST_CASE("the nearest name is suggested, and a far one is not") {
  const std::vector<std::string> names{"epochs", "batch", "lr", "l2", "checkpoint-every"};
  CHECK(nearest("epoch", names) == "epochs");
  CHECK(nearest("bacth", names) == "batch");
  CHECK(nearest("batch-size", names) == "batch");
  CHECK(nearest("checkpoint", names) == "checkpoint-every");
  CHECK(!nearest("frobnicate", names));
}

TEST_CASE("a spec takes arguments by position or by name") {
  Spec spec("conv:32:pad=2:5", ":");
  CHECK(spec.integer("filters", 1, 99) == 32);
  CHECK(spec.integer("kernel", 1, 99) == 5);
  CHECK(spec.integer("stride", 1, 99, 1) == 1);
  CHECK_CONTAINS(error_from([&] { spec.finish(); }), "\"pad\" is not expected");
  CHECK_CONTAINS(error_from([&] { spec.integer("pad", 0, 1); }), "from 0 to 1, not \"2\"");
  CHECK_CONTAINS(error_from([&] { spec.integer("more", 0, 1); }), "more is missing");
}

TEST_CASE("even parts tile their range, aligned, and differ by one unit at most") {
  Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const std::size_t count = random.below(1000);
    const std::size_t parts = 1 + random.below(20);
    const std::size_t unit = 1 + random.below(70);
    std::size_t next = 0;
    for (std::size_t i = 0; i < parts; ++i) {
      const Range part = even_part(count, parts, i, unit);
      REQUIRE(part.begin == next);
      REQUIRE((part.end % unit == 0 || part.end == count));
      REQUIRE(part.size() <= ceil_div(ceil_div(count, unit), parts) * unit);
      next = part.end;
    }
    REQUIRE(next == count);
  }
}

TEST_CASE("random streams are SplitMix64, and differ in every coordinate") {
  Random published(1234567);  // The first outputs of Vigna's reference program.
  CHECK(published.bits() == 6457827717110365317ULL);
  CHECK(published.bits() == 3203168211198807973ULL);
  const std::uint64_t key = stream_key(1, Purpose::shuffle, 2, 3);
  CHECK(key != stream_key(2, Purpose::shuffle, 2, 3));
  CHECK(key != stream_key(1, Purpose::dropout, 2, 3));
  CHECK(key != stream_key(1, Purpose::shuffle, 3, 2));
}

TEST_CASE("a failed write leaves the old file, and nothing beside it") {
  const Scratch scratch;
  const std::string path = scratch.write("file", "old");
  const auto fail_midway = [&](const std::filesystem::path& aside) {
    scratch.write(aside.filename(), "ne");
    throw Error("No space left on device");
  };
  CHECK_CONTAINS(error_from([&] { replace_file(path, fail_midway); }), "file: No space left");
  CHECK(read_file(path) == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.path()), {}) == 1);
  replace_file(path, "new");
  CHECK(read_file(path) == "new");
}

TEST_SUITE_END();
}  // namespace drover::test
