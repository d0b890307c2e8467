#include <doctest/doctest.h>
#include <fmt/format.h>

#include <map>
#include <numeric>
#include <set>

#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/readers/source.h"

#include "support/arrays.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

using namespace std::string_literals;

struct Row {
  double label;
  std::map<std::size_t, float> features;
  bool operator==(const Row&) const = default;
};

Row row_of(const Dataset& data, std::size_t i) {
  Row row{data.labels[i]};
  const std::size_t width = data.shape.size();
  if (data.storage == Storage::sparse) {
    for (auto e = data.starts[i]; e < data.starts[i + 1]; ++e)
      row.features[data.columns[e]] = data.values[e];
    return row;
  }
  for (std::size_t j = 0; j < width; ++j) {
    row.features[j] = data.storage == Storage::bytes ? static_cast<float>(data.bytes[i * width + j])
                                                     : data.values[i * width + j];
  }
  return row;
}

/// All rows, put back together from the shares of `workers`.
std::vector<Row> read_all(const Source& source, std::size_t workers = 1) {
  std::vector<Dataset> shares;
  for (std::size_t w = 0; w < workers; ++w)
    shares.push_back(load_splits(source, {}, {w, workers}).train);
  std::vector<Row> rows;
  while (rows.size() / workers < shares[rows.size() % workers].rows()) {
    rows.push_back(row_of(shares[rows.size() % workers], rows.size() / workers));
  }
  return rows;
}

/// The rows as LIBSVM, in one of the many ways that it is written.
std::string write_libsvm(const std::vector<Row>& rows, Random& random) {
  const auto pick = [&](std::initializer_list<const char*> ways) {
    return ways.begin()[random.below(ways.size())];
  };
  const char* end = pick({"\n", "\r\n", "\r"});
  std::string text = pick({"", "\xef\xbb\xbf"});
  for (const Row& row : rows) {
    if (random.below(5) == 0) text += pick({"", " \t", "# 1 2:3"}) + std::string(end);
    text += fmt::format(fmt::runtime(pick({"{}", "{:+}", " {:.1f}", "{:e}"})), row.label) +
            pick({"", " qid:4"});
    std::vector<std::pair<std::size_t, float>> pairs(row.features.begin(), row.features.end());
    if (random.below(2) == 0) random.shuffle(std::span(pairs));
    for (const auto& [index, value] : pairs)
      text += fmt::format("{}{}:{}", pick({" ", "\t", "  "}), index, value);
    text += pick({"", " ", " # note"}) + std::string(&row == &rows.back() ? pick({"", end}) : end);
  }
  return text;
}

}  // namespace

TEST_SUITE_BEGIN("workers");

TEST_CASE("LIBSVM rows survive any spelling and any number of workers") {
  const Scratch scratch;
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<Row> rows(1 + random.below(trial == 0 ? 40'000 : 20));
    for (Row& row : rows) {
      row.label = static_cast<double>(random.below(7)) - 3;
      for (const float value : random_floats(random, random.below(9), 0.9))
        row.features[random.below(5000)] = value;
    }
    if (trial == 1) {  // A line longer than the reader's buffer.
      for (std::size_t i = 0; i < 300'000; ++i) rows.back().features[i] = 0.5;
    }
    CAPTURE(trial);
    CHECK((read_all({scratch.write("data", write_libsvm(rows, random))}, 1 + trial % 4) == rows));
  }
}

TEST_CASE("a bad LIBSVM file is refused with its line and token") {
  const Scratch scratch;
  for (const auto& [contents, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "f: the file is empty"},
           {"# only\n\n", "f: the file is empty"},
           {"1 1:1\n\n1 12:0,5\n",
            "f:3: \"12:0,5\" is not index:value; write decimals with a point"},
           {"1 1:1\n0 2:", "f:2: \"2:\" is not index:value; the file may be cut off"},
           {"cat 1:1\n", "f:1: \"cat\" is not a numeric label"},
           {"1 1:1\n1,2,3\n", "f:2: \"1,2,3\" is not a label"},
           {"1:1 2:1\n", "f:1: \"1:1\" stands where the label should"},
           {"nan 1:1\n", "f:1: \"nan\" is not a finite label"},
           {"1 1:inf\n", "f:1: \"1:inf\" is not finite"},
           {"1 1:1e39\n", "f:1: \"1:1e39\" is not finite"},
           {"1 -1:1\n", "f:1: \"-1:1\" has an index outside"},
           {"1 18446744073709551616:1\n", "has an index outside"},
           {"1 3:3e38 2:1 3:3e38\n", "f:1: \"3:\" sums to more"},
           {"BZh91AY", "unpack it with bunzip2"},
           {"1\0 \0"s, "UTF-16"}}) {
    const std::string path = scratch.write("f", contents);
    CHECK_CONTAINS(error_from([&] { read_all({path}); }), message);
  }
}

TEST_CASE("every worker that finds a fault names the file's first") {
  const Scratch scratch;
  const std::string path = scratch.write("f", "1 1:1\n1 a\n1 b\n1 c\n");
  for (std::size_t worker = 0; worker < 3; ++worker) {
    CHECK_CONTAINS(error_from([&] { load_splits({path}, {}, {worker, 3}); }), "f:2: \"a\"");
  }
}

TEST_CASE("IDX files of other types than bytes, and faults in them") {
  const Scratch scratch;
  const std::string shorts = "\0\0\x0b\2\0\0\0\2\0\0\0\2\xff\xfe\1\0\0\0\0\7"s;
  const std::string floats = "\0\0\x0d\1\0\0\0\2\x3f\xc0\0\0\xc0\0\0\0"s;
  const auto read = [&](const std::string& samples, const std::string& labels) {
    scratch.write("a-labels-idx1", labels);
    return read_all({scratch.write("a-images-idx2", samples)}, 2);
  };
  CHECK((read(shorts, floats) ==
         std::vector<Row>{{1.5, {{0, -2}, {1, 256}}}, {-2, {{0, 0}, {1, 7}}}}));
  for (std::size_t length = 3; length < shorts.size(); ++length) {
    CHECK_CONTAINS(error_from([&] { read(shorts.substr(0, length), floats); }), "cut off");
  }
  CHECK_CONTAINS(error_from([&] { read(shorts + "x", floats); }), "longer than its header says");
  CHECK_CONTAINS(error_from([&] { read(shorts, shorts); }), "one value for each row");
  CHECK_CONTAINS(error_from([&] { read(shorts, "\0\0\x08\1\0\0\0\1\5"s); }), "it has 1 labels");
  CHECK_CONTAINS(error_from([&] { read(shorts, floats.substr(0, 12) + "\x7f\xc0\0\0"s); }),
                 "row 2 holds nan");
  CHECK_CONTAINS(error_from([&] { read("\0\0\x08\3"s + std::string(12, '\xff'), floats); }),
                 "header is damaged");
}

TEST_CASE("synthetic data depends on its seed, and not on the number of workers") {
  for (const std::string kind : {"classification", "regression", "sparse", "images"}) {
    const std::string name = "synthetic:" + kind + ",rows=23";
    const std::vector<Row> rows = read_all({name});
    CHECK(rows.size() == 23);
    CHECK((rows == read_all({name}, 5)));
    CHECK((rows != read_all({name + ",seed=2"})));
    CHECK((row_of(*load_splits({name}, {}, {}).test, 0) != rows[0]));
  }
}

TEST_CASE("labels pose a problem") {
  const auto pose = [](const std::vector<double>& train, const std::vector<double>& test,
                       Goal goal) {
    return pose_problem(goal, Profile::of({Storage::floats, {3}, {}, train}, goal), "a",
                        Profile::of({Storage::floats, {3}, {}, test}, goal), "b");
  };
  const Problem problem = pose({100, -7, 3, 100}, {3}, Goal::automatic);
  CHECK(problem.targets({.labels = {3, 100, -7}}) == std::vector<float>{1, 1, 2, 1, 0, 1});
  CHECK(pose({1, 2.5}, {}, Goal::automatic).classes.empty());
  CHECK(pose({1, 2.5}, {}, Goal::classification).classes.size() == 2);
  CHECK(pose({1, 2}, {9}, Goal::regression).classes.empty());
  CHECK_CONTAINS(error_from([&] { pose({0, 1}, {-1, 1}, Goal::automatic); }), "b: its label -1");
  CHECK_CONTAINS(error_from([&] { pose({0, 1}, {1, 0.5}, Goal::automatic); }), "b: its label 0.5");
  CHECK_CONTAINS(error_from([&] {
                   pose({1, 1}, {}, Goal::automatic);
                 }),
                 "every row has the label 1");
  std::vector<double> prices(200);
  std::iota(prices.begin(), prices.end(), 0);
  CHECK_CONTAINS(error_from([&] { pose(prices, {}, Goal::automatic); }), "add --task regression");
}

TEST_CASE("a shuffled pass holds each row once, scaled" * doctest::test_suite("device")) {
  const auto device = make_device();
  Dataset data{
      Storage::bytes, {1}, {}, std::vector<double>(50), {}, {}, {}, std::vector<std::uint8_t>(50)};
  std::iota(data.bytes.begin(), data.bytes.end(), 0);
  DataLoader loader(*device, data, {data.storage, data.shape}, 25);
  const auto pass = [&](std::uint64_t key) {
    std::vector<long> seen;
    for (const Range range : {Range{0, 25}, Range{25, 50}}) {
      for (const float x : to_host(*device, loader.shuffled(key, range).dense))
        seen.push_back(std::lround(255 * x));
    }
    return seen;
  };
  const std::vector<long> first = pass(1);
  CHECK(std::set(first.begin(), first.end()) ==
        std::set<long>(data.bytes.begin(), data.bytes.end()));
  CHECK(pass(2) != first);
  CHECK(pass(1) == first);
  CHECK(to_host(*device, loader.in_order({49, 50}).dense)[0] == doctest::Approx(49.0 / 255));
}

TEST_SUITE_END();
}  // namespace drover::test
