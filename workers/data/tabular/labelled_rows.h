#pragma once

#include <cstddef>
#include <memory>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

inline constexpr const char* kSkippedRows = "rows that were left out for having no label";

/// A table as it would be without the rows whose cell at `label` is missing. The share, which must
/// outlive it, is told of its own part of those.
std::unique_ptr<TableRows> only_labelled(std::unique_ptr<TableRows> rows,
                                         std::vector<std::size_t> labels, const Share& share);

}  // namespace drover
