#pragma once

#include <string>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/readers/formats.h"

namespace drover {

/// Reads lines of "label index:value ...". The width is one more than the share's greatest index,
/// up to 2^63 - 1. Of a large plain file, a worker reads only its own blocks.
/// It also reads the lines of libffm and of Vowpal Wabbit, whose features become keys.
Dataset read_libsvm(const std::string& path, const Share& share, bool may_be_empty = false,
                    bool labelled = true, Format format = Format::libsvm);

}  // namespace drover
