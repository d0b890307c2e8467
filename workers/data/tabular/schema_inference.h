#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

using RowsOpener = std::function<std::unique_ptr<TableRows>(const std::string& path)>;

struct InferredSchema {
  Schema schema;
  std::optional<Dataset> rows;  ///< The share's, encoded, if they could be kept on the way.
};

/// Reads all the training rows, and decides what each column is. Every worker finds the same,
/// however many there are: by itself, or with its peers.
InferredSchema scan_table(const std::vector<std::string>& paths, const RowsOpener& open,
                          const TableOptions& options, Goal goal, const Share& share,
                          std::optional<std::size_t> known_rows);

}  // namespace drover
