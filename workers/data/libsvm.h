#pragma once

#include <string>

#include "drover/workers/data/dataset.h"

namespace drover {

/// Reads lines of "label index:value ...". The width is one more than the share's greatest index.
Dataset read_libsvm(const std::string& path, const Share& share);

}  // namespace drover
