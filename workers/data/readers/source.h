#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/data/readers/formats.h"
#include "drover/workers/data/readers/synthetic.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// Data as a user names it: a file, a glob, a folder of IDX files or of images, or "synthetic:...".
struct Source {
  std::string path;
  std::string labels;  ///< For an array. IDX labels are otherwise found beside the samples.
  std::optional<Format> format;  ///< Otherwise it is told from the contents.
  TableOptions table;
  Goal goal = Goal::automatic;  ///< These two are for training data.
  Holdout holdout;
  std::optional<double> max_memory;  ///< Bytes of rows that a worker holds; more go to disk.
  bool labelled = true;              ///< If not, labels may be absent, and are all read as 0.
  bool standardise = true;
  /// That of the checkpoint which a run starts from. The data is then read to suit it,
  std::optional<Problem> known;
  bool new_labels = false;           ///< except perhaps for its labels.
  std::string weights;               ///< An array, with one for each row.
  std::optional<Shape> image_shape;  ///< What image files must be read as, to suit other data.

  bool operator==(const Source&) const = default;
};

struct Splits {
  Dataset train;
  std::optional<Dataset> test;
  Schema schema;
  std::optional<Dataset> validation;  ///< Only beside test rows.
};

/// Rows that several jobs may train on in turn.
struct SharedSplits {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> test;  ///< These two are null if there are none.
  std::shared_ptr<const Dataset> validation;

  SharedSplits() = default;
  SharedSplits(Splits splits);  // NOLINT(google-explicit-constructor)
};

/// Loads one worker's share of each split. Test and validation rows are named, or held out of the
/// training data; if nothing is held out, a folder or synthetic data supplies its own test rows.
/// Validation rows that have no test rows beside them become the test rows.
/// The partition is that of the training rows. Logical clients' rows lie together, in their order.
Splits load_splits(const Source& train, const Source& test, Share share,
                   const Partition& partition = {}, const Source& validation = {});

/// The bytes of rows that a worker with that much memory holds, before they go to disk.
double memory_budget(const Source& source, double memory);

/// One split by itself, for a model that has this schema.
Dataset load_split(const Source& source, Split split, Share share, const Schema& schema,
                   const Partition& partition = {});

/// Those of a glob, in order, without any that are empty; or else just the path.
std::vector<std::string> files_of(const std::string& path);

/// A path or a glob, such that it means the same from any working directory.
std::string absolute_pattern(const std::string& path);

/// Whether it has test rows beside its training rows.
bool brings_test_split(const Source& source);

}  // namespace drover
