// A table that lies in parts. Its datasets are virtual, and have each shard's rows in turn: those
// of its last full copy, and then any that have changed since, which take the place of their keys'
// earlier rows.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/core/range.h"
#include "drover/jobs/checkpoint/table_file.h"
#include "drover/optim/row_optimizer.h"

namespace drover {

/// The files that hold one shard of a table.
struct TableParts {
  std::string base;
  std::size_t base_rows = 0;
  std::string latest;        ///< The same, or one with the changes.
  wire::Exporting snapshot;  ///< That it was written from.
};

/// Makes a table in `file` that reads from those, and was saved at `step`.
void link_table(const hdf5::Object& file, const TableLayout& layout,
                std::span<const TableParts> shards, std::int64_t step);

/// Where one shard's rows lie in the datasets.
struct StoredShard {
  Range base, changes, candidates;
};
/// A table that is not in parts has one.
std::vector<StoredShard> read_shards(const hdf5::Object& file);

/// How a table that has changes was being trained. Its unchanged rows still owe the penalties since
/// their full copy, and this is what it takes to work those out.
struct StoredRule {
  TableLayout layout;
  RowTime time;
};
/// Nothing unless it has changes.
std::optional<StoredRule> read_rule(const hdf5::Object& file);

}  // namespace drover
