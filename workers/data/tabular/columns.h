#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "drover/workers/data/schema.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// For each column of a schema, its place in a table; nothing for one that is ignored, or for a
/// label that is absent and not `needed`. It goes by name if both have a header, and otherwise by
/// position.
std::vector<std::optional<std::size_t>> match_columns(const Schema& schema, const TableRows& rows,
                                                      const std::string& path, bool label_needed);

/// Where the table has the schema's label.
std::size_t place_of_label(const Schema& schema, const TableRows& rows, const std::string& path);

/// A column that the user named with `flag`.
std::size_t find_column(const Schema& schema, const std::string& name, std::string_view flag);

}  // namespace drover
