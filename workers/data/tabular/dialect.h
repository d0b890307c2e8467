#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// How a text file holds its table.
struct Dialect {
  char separator = ',';
  std::size_t width = 0;
  std::size_t first_line = 0;  ///< Of the rows, below any title and header.
  std::vector<std::string> names;
  std::string header_record;
  std::optional<char> decimal_mark;  ///< Unless no number has shown it yet.
};

/// From the file's first few hundred records.
Dialect find_dialect(const std::string& path, const TableOptions& options,
                     std::optional<char> separator, const Share& share);

}  // namespace drover
