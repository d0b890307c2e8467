// How IDX files are named, after MNIST's.
#pragma once

#include <optional>
#include <string>

#include "drover/workers/data/readers/synthetic.h"

namespace drover {

std::optional<std::string> find_images(const std::string& folder, Split split);
std::string find_labels(const std::string& images, Split split);

}  // namespace drover
