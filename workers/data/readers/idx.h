#pragma once

#include <string>

#include "drover/workers/data/dataset.h"

namespace drover {

bool is_idx_file(const std::string& path);

/// Reads MNIST's format. Samples are [N], [N, features], [N, height, width] or
/// [N, height, width, channels], labels are [N], and both may be of any IDX type.
Dataset read_idx(const std::string& samples_path, const std::string& labels_path,
                 const Share& share, bool bytes_are_pixels = true);

}  // namespace drover
