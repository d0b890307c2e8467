#include "drover/jobs/checkpoint/table_parts.h"

#include <algorithm>
#include <array>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/parts.h"

namespace drover {
namespace {

constexpr std::size_t kCountsOfShard = 3;  // As in StoredShard.
constexpr std::array kRuleSettings{std::pair{"beta1", &OptimizerOptions::beta1},
                                   std::pair{"beta2", &OptimizerOptions::beta2},
                                   std::pair{"epsilon", &OptimizerOptions::epsilon}};

void write_rule(const hdf5::Object& group, const OptimizerOptions& optimizer, float lr,
                std::int64_t step) {
  group.set("optimizer", optimizer.name);
  group.set("lr", static_cast<double>(lr));
  group.set("steps", step);
  for (const auto& [name, member] : kRuleSettings) {
    if (const std::optional<double> value = optimizer.*member) group.set(name, *value);
  }
}

}  // namespace

void link_table(const hdf5::Object& file, const TableLayout& layout,
                std::span<const TableParts> shards, std::int64_t step) {
  Concatenation rows;
  Concatenation candidates;
  std::vector<std::int64_t> counts;
  std::size_t distinct = 0;
  for (const TableParts& shard : shards) {
    const std::size_t changes = shard.snapshot.only_changes ? shard.snapshot.rows : 0;
    rows.add(shard.base, shard.base_rows);
    rows.add(shard.latest, changes);
    candidates.add(shard.latest, shard.snapshot.candidates);
    for (const std::size_t count : {shard.base_rows, changes, shard.snapshot.candidates})
      counts.push_back(static_cast<std::int64_t>(count));
    distinct += shard.snapshot.rows_in_all;
  }

  create_table_groups(file, layout, shards[0].snapshot.clock);
  file.write<std::int64_t>("table_shards", counts, {shards.size(), kCountsOfShard});
  rows.link<Key>(file, "table/keys", 0);
  rows.link<float>(file, "table/weights", layout.model.width());
  for (const TableLayout::Column& column : layout.columns())
    rows.link<float>(file, column.path, column.width);
  if (candidates.rows() > 0) {
    file.create_group("table/candidates");
    candidates.link<Key>(file, "table/candidates/keys", 0);
    candidates.link<float>(file, "table/candidates/counts", 0);
  }
  if (std::ranges::none_of(shards,
                           [](const TableParts& shard) { return shard.snapshot.only_changes; }))
    return;
  const hdf5::Object incremental = file.create_group("table/incremental");
  incremental.set("keys", static_cast<std::int64_t>(distinct));
  write_rule(incremental, layout.optimizer, shards[0].snapshot.lr, step);
}

std::vector<StoredShard> read_shards(const hdf5::Object& file) {
  const hdf5::Object table = file.open("table");
  const std::size_t rows = table.open("keys").dimensions().at(0);
  const std::size_t candidates =
      table.has("candidates") ? table.open("candidates/keys").dimensions().at(0) : 0;
  if (!file.has("table_shards")) return {{{0, rows}, {rows, rows}, {0, candidates}}};

  const std::vector<std::int64_t> counts = file.open("table_shards").read<std::int64_t>();
  std::vector<StoredShard> shards;
  StoredShard last;
  for (std::size_t i = 0; i + kCountsOfShard <= counts.size(); i += kCountsOfShard) {
    const auto after = [](Range before, std::int64_t count) {
      return Range{before.end, before.end + count};
    };
    last.base = after(last.changes, counts[i]);
    last.changes = after(last.base, counts[i + 1]);
    last.candidates = after(last.candidates, counts[i + 2]);
    shards.push_back(last);
  }
  if (shards.empty() || std::ranges::min(counts) < 0 || last.changes.end != rows ||
      last.candidates.end != candidates)
    throw Error("its table is malformed");
  return shards;
}

std::optional<StoredRule> read_rule(const hdf5::Object& file) {
  const hdf5::Object table = file.open("table");
  if (!table.has("incremental")) return std::nullopt;
  const hdf5::Object group = table.open("incremental");
  OptimizerOptions optimizer{.name = group.get<std::string>("optimizer")};
  for (const auto& [name, member] : kRuleSettings) {
    if (group.has_attribute(name)) optimizer.*member = group.get<double>(name);
  }
  optimizer.factors = table.get<std::int64_t>("factors");
  const std::size_t width = table.open("weights").dimensions().at(1);
  if (optimizer.factors > width || !row_rules().contains(optimizer.name))
    throw Error("its table is malformed");
  if (table.has("lazy")) {
    const hdf5::Object lazy = table.open("lazy");
    optimizer.l1 = lazy.get<double>("l1");
    optimizer.l2 = lazy.get<double>("l2");
    optimizer.factor_l2 = lazy.get<double>("factor_l2");
  }
  return StoredRule{
      {.model = {.outputs = width - optimizer.factors, .factors = optimizer.factors, .bias = false},
       .state_names = row_rules().at(optimizer.name).state,
       .optimizer = optimizer,
       .evicts = table.has("lazy")},
      {static_cast<float>(table.get<double>("clock")),
       static_cast<float>(group.get<std::int64_t>("steps")),
       static_cast<float>(group.get<double>("lr"))}};
}

}  // namespace drover
