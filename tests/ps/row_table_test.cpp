#include "drover/ps/server/row_table.h"

#include <doctest/doctest.h>

#include <map>
#include <numeric>

#include "drover/ps/net/key_list.h"

namespace drover::test {
namespace {

/// Adds 1 to the second float of each key's row.
void count(RowTable& table, std::span<const Key> keys) {
  std::vector<float*> rows(keys.size());
  table.find_or_add(keys, rows, [](Key, float* row) { row[0] = 1; });
  for (float* row : rows) ++row[1];
}

/// Adds the keys from `first`, 256 at a time.
void add_block(RowTable& table, Key first) {
  std::vector<Key> keys(256);
  std::iota(keys.begin(), keys.end(), first);
  count(table, keys);
}

}  // namespace

TEST_SUITE_BEGIN("ps");

TEST_CASE("a row table holds what a map would, as it grows") {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    RowTable table(2 + seed * 400);  // Up to rows of more than a page.
    std::map<Key, float> expected;
    KeyList distinct;
    for (int batch = 0; batch < (seed == 0 ? 300 : 10); ++batch) {
      distinct.clear(502);
      distinct.add(0), distinct.add(~Key{0});
      for (std::size_t i = random.below(500); i > 0; --i)
        distinct.add(random.below(40'000) << (batch % 3 * 20));
      count(table, distinct.keys());
      for (const Key key : distinct.keys()) ++expected[key];
    }

    std::map<Key, float> scanned;
    std::array<Key, 77> keys{};
    std::array<float*, 77> rows{};
    std::uint64_t cursor = 0;
    while (const std::size_t found = table.scan(cursor, keys, rows)) {
      for (std::size_t i = 0; i < found; ++i) scanned[keys[i]] += rows[i][1];
    }
    CHECK(scanned == expected);
    CHECK(table.rows() == expected.size());
    table.find(std::array<Key, 2>{0, 40'001}, rows);
    CHECK((rows[0][1] == expected[0] && rows[1] == nullptr));
  }
}

TEST_CASE("a snapshot is the table as it was, whatever happens while it is read") {
  using Snapshot = RowTable::Snapshot;
  Random random(1);
  RowTable table(2);
  std::map<Key, float> now;
  std::map<Key, float> base;
  const auto change = [&](int round) {
    KeyList keys;
    keys.clear(60);
    for (int i = 0; i < 60; ++i) keys.add(random.below(400 * (round + 1)));
    count(table, keys.keys());
    for (const Key key : keys.keys()) ++now[key];
    if (random.below(200) == 0) table.clear(), now.clear();
    if (random.below(100) > 0) return;
    table.filter([](const float* row) { return row[1] > 1; });
    std::erase_if(now, [](const auto& entry) { return entry.second <= 1; });
  };
  int increments = 0;
  for (int round = 0; round < 120; ++round) {
    change(round);
    const bool changes = table.changed_rows() < table.rows() && random.below(4) > 0;
    const Snapshot kind = changes               ? Snapshot::changes
                          : random.below(4) > 0 ? Snapshot::base
                                                : Snapshot::alone;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `change` alters the original.
    const std::map<Key, float> expected = now;
    std::map<Key, float> read;
    std::array<Key, 150> keys{};
    std::array<float, 300> rows{};
    const std::size_t size = table.take_snapshot(kind);
    while (const std::size_t found = table.read_snapshot(keys, rows)) {
      for (std::size_t i = 0; i < found; ++i) read[keys[i]] += rows[2 * i + 1];
      change(round);
    }
    REQUIRE(read.size() == size);
    if (changes) read.insert(base.begin(), base.end()), ++increments;
    REQUIRE(read == expected);
    if (kind == Snapshot::base) base = read;
  }
  CHECK(increments > 20);
}

TEST_CASE("at its limit a row table says so, and fills up before it grows") {
  constexpr double kLimit = 4 << 20;
  RowTable table(3, kLimit);
  Key next = 0;
  for (; !table.cramped(); next += 256) add_block(table, next);
  CHECK(table.bytes() > 0.8 * kLimit);
  for (const Key end = next + next / 10; next < end; next += 256) add_block(table, next);
  CHECK(table.bytes() <= kLimit);
  for (const Key end = 2 * next; next < end; next += 256) add_block(table, next);
  CHECK(table.rows() == next);
}

TEST_SUITE_END();

}  // namespace drover::test
