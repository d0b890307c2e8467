#pragma once

#include <string>
#include <vector>

#include "drover/workers/data/readers/source.h"

// A folder of images has a folder in it for each class. Or it has `train`, which has those, and
// perhaps `test` or `val` beside it.
namespace drover {

bool is_image_folder(const std::string& path);
bool has_test_images(const std::string& folder);

/// Those of a split, in order.
std::vector<std::string> list_images(const std::string& folder, Split split);

/// It names the classes, unless their folders' names are all numbers, and so are the labels.
Schema schema_of_image_folder(const Source& source);

Dataset read_image_folder(const Source& source, Split split, const Schema& schema,
                          const Share& share);

}  // namespace drover
