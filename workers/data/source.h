#pragma once

#include <optional>
#include <string>

#include "drover/workers/data/dataset.h"

namespace drover {

/// Data as a user names it: a file, a glob, a folder of IDX files, or "synthetic:...".
struct Source {
  std::string path;
  std::string labels;  ///< For IDX; if empty, found by name beside the samples.
};

struct Splits {
  Dataset train;
  std::optional<Dataset> test;
};

/// Loads one worker's share of both splits. If `test` is not named, a folder or synthetic data
/// supplies its own. A file's format is told from its contents.
Splits load_splits(const Source& train, const Source& test, Share share);

}  // namespace drover
