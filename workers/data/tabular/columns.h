#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drover/workers/data/schema.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// For each of a schema's columns, where a table has it.
using Places = std::vector<std::optional<std::size_t>>;

/// By name if both have a header, and otherwise by position. A column that is not wanted has no
/// place, and nor may the weight; the lack of any other is refused.
Places match_columns(const Schema& schema, const TableRows& rows, const std::string& path,
                     bool label_needed);
/// Tells the table what each of its columns is for.
void announce_uses(const Schema& schema, const Places& places, TableRows& rows);
std::vector<std::size_t> places_of_labels(const Schema& schema, const Places& places);

/// The column that a flag names: by its name, its number from 1, `first` or `last`.
std::size_t find_column(const Schema& schema, const std::string& name, std::string_view flag);
/// Likewise, where each name may also be a list, A,B, or a range, A..B.
std::vector<std::size_t> find_columns(const Schema& schema, const std::vector<std::string>& names,
                                      std::string_view flag);

}  // namespace drover
