#pragma once

#include <string>
#include <string_view>

#include "drover/workers/data/dataset.h"

namespace drover {

enum class Split : std::uint8_t { train, test };

bool is_synthetic(std::string_view name);

/// Makes the data that "synthetic:KIND,key=value,..." describes. A row depends only on the
/// description, the split and its number, never on how rows are shared out.
Dataset make_synthetic(const std::string& name, Split split, const Share& share);

}  // namespace drover
