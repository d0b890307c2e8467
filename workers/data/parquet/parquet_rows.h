#pragma once

#include <memory>
#include <string>

#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// It reads only the columns that are used and, if there are enough to go round, only a share's own
/// row groups.
std::unique_ptr<TableRows> open_parquet_rows(const std::string& path);

}  // namespace drover
