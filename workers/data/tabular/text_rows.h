#pragma once

#include <memory>
#include <optional>
#include <string>

#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// A CSV or TSV file, as people and spreadsheets save one. Without a separator, it finds out.
std::unique_ptr<TableRows> open_text_rows(const std::string& path, const TableOptions& options,
                                          const Share& share, std::optional<char> separator = {});

}  // namespace drover
