// How files are shared out among workers.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <set>

#include "drover/core/error.h"
#include "drover/core/random.h"
#include "drover/workers/data/readers/source.h"

#include "support/scratch.h"

namespace drover::test {
namespace {

constexpr std::size_t kClasses = 4;

/// Rows sorted by label, whose first index is their number. Comments make the file large.
std::string sorted_rows(std::size_t first, std::size_t end, std::size_t rows,
                        std::size_t padding = 0, std::string_view ending = "\n") {
  std::string text;
  for (std::size_t row = first; row < end; ++row) {
    const std::size_t comment = padding == 0 ? 0
                                : row == 7   ? 3 << 20
                                             : Random(row).below(2 * padding);
    text += fmt::format("{} {}:1 {}:0.5 #{}{}", row * kClasses / rows, row, (row % 2 << 40U) + rows,
                        std::string(comment, 'x'), ending);
  }
  return text;
}

void check_shared_out(const std::string& path, std::size_t rows, std::size_t workers) {
  std::multiset<std::uint64_t> seen;
  for (std::size_t worker = 0; worker < workers; ++worker) {
    const Dataset data = load_splits({path}, {}, {worker, workers}).train;
    CHECK(std::set(data.labels.begin(), data.labels.end()).size() == kClasses);
    CHECK(data.rows() == doctest::Approx(static_cast<double>(rows) / workers).epsilon(0.2));
    for (std::size_t i = 0; i < data.rows(); ++i) {
      const std::uint64_t row = *seen.insert(data.column(data.starts[i]));
      REQUIRE(data.column(data.starts[i] + 1) == (row % 2 << 40U) + rows);
    }
  }
  CHECK(seen.size() == rows);
  CHECK(std::set(seen.begin(), seen.end()).size() == rows);
}

}  // namespace

TEST_SUITE_BEGIN("workers");

TEST_CASE("the blocks of a large sorted file give every row to one worker, and each every class") {
  const Scratch folder;
  for (const std::string_view ending : {"\n", "\r\n", "\r"}) {
    // Rows this short make some blocks begin at the very start of one.
    const std::string path =
        folder.write("rows", "\xef\xbb\xbf" + sorted_rows(0, 60'000, 60'000, 750, ending));
    check_shared_out(path, 60'000, ending == "\n" ? 3 : 2);
  }
}

TEST_CASE("every worker names the first fault of a large file by its line") {
  const Scratch folder;
  std::string text = sorted_rows(0, 9000, 9000, 1000) + "1 2:x\n";
  for (int copy = 0; copy < 24; ++copy) text += sorted_rows(8, 1008, 9000, 1000) + "oops\n";
  const std::string path = folder.write("rows", text);
  for (std::size_t worker = 0; worker < 2; ++worker) {
    CHECK_THROWS_WITH(load_splits({path}, {}, {worker, 2}), doctest::Contains("9001"));
  }
}

TEST_CASE("a glob's files are shared out, whole or by rows") {
  for (const std::size_t files : {1, 2, 5, 24}) {
    const Scratch folder;
    for (std::size_t i = 0; i < files; ++i) {
      const Range part = even_part(480, files, i);
      folder.write(fmt::format("part-{:02}", i), sorted_rows(part.begin, part.end, 480));
    }
    folder.write("part-empty", "");
    folder.write("part-remark", "# nothing\n");
    check_shared_out(folder.path() / "part-*", 480, 3);
    CHECK_THROWS_WITH(load_splits({folder.path() / "x*"}, {}, {}),
                      doctest::Contains("no file matches"));
    CHECK_THROWS_WITH(load_splits({folder.path() / "part-e*"}, {}, {}),
                      doctest::Contains("empty files"));
  }
}

TEST_CASE("files of very different sizes are not dealt whole") {
  const Scratch folder;
  for (std::size_t i = 0; i < 8; ++i)
    folder.write(fmt::format("part-{}", i), sorted_rows(i, i < 7 ? i + 1 : 480, 480));
  check_shared_out(folder.path() / "part-*", 480, 2);
}

TEST_SUITE_END();

}  // namespace drover::test
