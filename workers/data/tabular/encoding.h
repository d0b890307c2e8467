#pragma once

#include <string>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/schema.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// Once standardised. Past this, a model's sums could overflow.
inline constexpr double kLargestInput = 1e30;

/// `counts` are of the cells in each column whose words have no input.
void warn_of_new_words(const Schema& schema, std::span<const std::int64_t> counts,
                       const Share& share);

LabelShape label_shape_of(const TableRows& rows, const Schema& schema);
/// What a table's rows are added to.
Dataset no_rows_of(const Schema& schema, const LabelShape& label_shape);

/// A worker's share of a table, as a model's inputs. Without `labelled`, every label is 0.
Dataset encode_rows(TableRows& rows, const std::string& path, const Schema& schema,
                    const Share& share, bool labelled);

}  // namespace drover
