#pragma once

#include <string>

#include "drover/workers/data/dataset.h"

namespace drover {

/// Puts each logical client's rows together, in the order that they had. Rows on disk stay there,
/// and are read once for each half of the share's budget that they fill. `source` is for messages.
Dataset sort_by_owner(Dataset data, const std::string& source, const Share& share);

}  // namespace drover
