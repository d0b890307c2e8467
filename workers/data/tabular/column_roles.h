#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/data/schema.h"
#include "drover/workers/data/tabular/contents.h"

namespace drover {

/// What a pass over all the rows of a table found.
struct TableContents {
  std::vector<Contents> columns;
  std::vector<bool> named_as_text;  ///< By --text-columns.
  std::size_t rows = 0;
  std::optional<std::size_t> label;  ///< The first, if there are several.
  bool label_guessed = false;
  bool several_labels = false;
};

/// Whether a column's contents no longer matter.
bool is_settled(const Schema::Column& column);

/// Gives each column of the schema its role, and its scaling or its words. It warns of each guess
/// that may be wrong, and refuses a column that is ambiguous.
void settle_columns(Schema& schema, TableContents contents, const std::string& path,
                    const TableOptions& options, Goal goal, const Share& share);

}  // namespace drover
