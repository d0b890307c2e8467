#pragma once

#include <string>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/tabular/schema.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// A worker's share of a table, as a model's inputs. Without `labelled`, every label is 0.
Dataset encode_rows(TableRows& rows, const std::string& path, const Schema& schema,
                    const Share& share, bool labelled);

}  // namespace drover
