#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover {

/// What Drover needs of Arrow. It is in a module of its own, libdrover_parquet.so, so that no other
/// job has to find or load Arrow. Its problems are std::exceptions, which do not name the file.
class ParquetFile : Immovable {
 public:
  struct Wanted {
    std::size_t column;
    bool as_text;  ///< Even if it holds numbers.
  };

  virtual ~ParquetFile() = default;

  virtual std::vector<std::string> names() const = 0;
  /// The rows in each.
  virtual std::vector<std::size_t> row_groups() const = 0;

  /// Columns rise.
  virtual void open_group(std::size_t group, std::span<const Wanted> wanted) = 0;
  /// The group's next rows, as [row, wanted column]. They last until the next call.
  virtual std::span<const Cell> next_rows() = 0;
};

}  // namespace drover

/// The module's entry point. The caller owns the result, which is null for another version of
/// Drover.
extern "C" [[gnu::visibility("default")]] drover::ParquetFile* drover_open_parquet(
    const char* version, const char* path);
