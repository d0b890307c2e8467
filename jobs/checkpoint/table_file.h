#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/workers/sparse/table_model.h"

namespace drover {

// A sparse table within a checkpoint, a chunk of rows at a time. In memory a row is as a
// RowOptimizer keeps it; in the file each part of it is a dataset.

struct TableLayout {
  TableModel model;
  std::size_t features;
  std::vector<std::string> state_names;
  double l1;
  double l2;
  double factor_l2;
  bool evicts = false;  ///< Then the stamps say which rows are idle.

  std::size_t row_floats() const { return 1 + (1 + state_names.size()) * model.width(); }
};

/// Whether the file also holds the model as the equal torch.nn.Linear, which takes 16 MiB at most.
bool has_dense_copy(const TableModel& model, std::size_t features);

class TableWriter {
 public:
  TableWriter(const hdf5::Object& file, const TableLayout& layout, std::size_t rows, double clock);

  /// `weights` are those of `rows` as they are now.
  void append(std::span<const Key> keys, std::span<const float> rows,
              std::span<const float> weights);
  void finish() const;

 private:
  struct Part {
    hdf5::Object dataset;
    std::size_t offset;  // Within a row.
    std::size_t width;
  };

  const TableLayout& layout_;
  hdf5::Object model_;
  hdf5::Object table_;
  hdf5::Object keys_;
  hdf5::Object weights_;
  std::vector<Part> parts_;
  std::size_t written_ = 0;
  std::vector<float> dense_;
  std::vector<float> bias_;
  std::vector<float> layers_;  // The flat vector of any dense layers.
};

struct TableChunk {
  double clock = 1;
  std::size_t rows_in_all = 0;
  std::vector<Key> keys;
  std::vector<float> rows;
};

/// At most `most` rows, from row `first`; none at the end.
TableChunk read_table(const hdf5::Object& file, const TableLayout& layout, std::size_t first,
                      std::size_t most);

/// The keys that have no row yet, each with its count.
class CandidateWriter {
 public:
  CandidateWriter(const hdf5::Object& file, std::size_t count);
  void append(const KeyedRows& some);

 private:
  hdf5::Object group_, keys_, counts_;
  std::size_t written_ = 0;
};

TableChunk read_candidates(const hdf5::Object& file, std::size_t first, std::size_t most);

/// Writes a table that has the weights of another, and a fresh optimizer.
void copy_weights(const hdf5::Object& from, const hdf5::Object& to, const TableLayout& layout,
                  std::size_t rows_at_once);

}  // namespace drover
