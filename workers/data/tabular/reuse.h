#pragma once

#include <string>

#include "drover/workers/data/schema.h"
#include "drover/workers/data/tabular/table_rows.h"

// Training on another table with the schema of a model that exists.
namespace drover {

/// Refuses a table that lacks a column of the schema, and options that give one another role.
void require_same_roles(const Schema& schema, const TableRows& rows, const std::string& path,
                        const TableOptions& options, bool new_label);

/// Options under which schema inference finds a new label beside the schema's inputs.
TableOptions options_for_new_label(const Schema& schema, const TableRows& rows,
                                   const std::string& path, TableOptions options);

/// The schema, with the label that such an inference found in place of its own.
Schema with_label_of(Schema schema, const Schema& found);

}  // namespace drover
