#pragma once

#include "drover/workers/data/dataset.h"

namespace drover {

/// About what share of the labels' variance a weight for each id would explain, in keyed rows. It
/// is the sum over the fields of the correlation between two rows that have the same id there.
double share_of_main_effects(const Dataset& data);

}  // namespace drover
