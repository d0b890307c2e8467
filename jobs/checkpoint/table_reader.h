#pragma once

#include <optional>
#include <vector>

#include "drover/jobs/checkpoint/table_parts.h"
#include "drover/ps/server/row_table.h"

namespace drover {

struct TableChunk {
  double clock = 1;
  std::size_t rows_in_all = 0;  ///< Of the whole table.
  std::vector<Key> keys;
  std::vector<float> rows;
};

/// Goes through a checkpoint's table, and gives each key once.
class TableReader {
 public:
  struct Options {
    bool candidates = false;  ///< Not the rows, but the count of each key that has none yet.
    /// Only the keys of this shard. It opens no part that cannot have any.
    std::size_t shard = 0;
    std::size_t shards = 1;
  };

  /// The rows come in `layout`, which must outlive it, whatever they were saved under.
  explicit TableReader(const TableLayout& layout) : layout_(layout) {}
  TableReader(const TableLayout& layout, const Options& options)
      : layout_(layout), options_(options) {}

  /// No rows at the end. The file may have been opened anew.
  TableChunk next(const hdf5::Object& file);

 private:
  struct Run {
    Range rows;
    Range changes;  // Whose keys take the place of these.
  };

  void start(const hdf5::Object& file);
  void note_changes(const hdf5::Object& file, Range changes);
  void drop_unwanted(TableChunk& chunk) const;

  const TableLayout& layout_;
  Options options_;
  std::optional<std::vector<Run>> runs_;  // Those that are left, the next one last.
  std::size_t rows_in_all_ = 0;
  RowTable changed_{1};
};

/// Writes a table that has the weights of another, and a fresh optimizer.
void copy_weights(const hdf5::Object& from, const hdf5::Object& to, const TableLayout& layout);

/// Writes all of a table that has changes, with one row for each key.
void merge_changes(const hdf5::Object& from, const hdf5::Object& to);

}  // namespace drover
