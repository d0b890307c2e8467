#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "drover/workers/data/problem.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

using RowsOpener = std::function<std::unique_ptr<TableRows>(const std::string& path)>;

/// Reads all the training rows, and decides what each column is. Every worker does so by itself,
/// and finds the same, however many there are.
Schema learn_schema(const std::vector<std::string>& paths, const RowsOpener& open,
                    const TableOptions& options, Goal goal, const std::stop_token& stop);

}  // namespace drover
