#pragma once

#include <memory>

#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/dataset.h"
#include "drover/workers/data/tabular/table_rows.h"

namespace drover {

/// An array of samples, and that of their labels, which may be null.
struct LabelledArray {
  LabelledArray(std::unique_ptr<ArrayFile> x, std::unique_ptr<ArrayFile> y);

  LabelShape label_shape() const;

  std::unique_ptr<ArrayFile> samples;
  std::unique_ptr<ArrayFile> labels;
};

/// Whether its rows are features to standardise, rather than images or pixels.
bool is_table(const ArrayFile& samples, const TableOptions& options);

/// It refuses at once an array that is too large for the share.
std::unique_ptr<TableRows> rows_of(LabelledArray array, const Share& share);

/// All the values of an array that has one in each row.
std::vector<double> read_column(ArrayFile& array, const Share& share);

/// For an array that is not a table. Without labels, every label is 0.
Dataset read_images(const LabelledArray& array, const TableOptions& options, const Share& share);

}  // namespace drover
