#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/tabular/dialect.h"

namespace drover {

/// One of a file's first records.
struct Sampled {
  std::size_t line;
  std::string record;
  std::vector<std::string> cells;
};

/// Finds the names and the first line of a dialect that has its separator and width. Returns the
/// sample's rows from that line on.
std::span<const Sampled> find_header(const std::string& path, std::span<const Sampled> sample,
                                     const TableOptions& options, const Share& share,
                                     Dialect& dialect);

}  // namespace drover
