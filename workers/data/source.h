#pragma once

#include <optional>
#include <string>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/synthetic.h"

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
/// The partition is that of the training rows. Logical clients' rows lie together, in their order.
Splits load_splits(const Source& train, const Source& test, Share share,
                   const Partition& partition = {});

/// One split by itself.
Dataset load_split(const Source& source, Split split, Share share, const Partition& partition = {});
/// A path or a glob, such that it means the same from any working directory.
std::string absolute_pattern(const std::string& path);
/// Whether it has test rows beside its training rows.
bool brings_test_split(const Source& source);

}  // namespace drover
