#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/optim/rules/update.h"
#include "drover/ps/net/protocol.h"
#include "drover/workers/sparse/table_model.h"

namespace drover {

// A sparse table within a checkpoint, a chunk of rows at a time. In memory a row is as a
// RowOptimizer keeps it; in the file each part of it is a dataset.

struct TableLayout {
  /// A dataset that has some floats of each row.
  struct Column {
    std::string path;
    std::size_t offset;  ///< Within a row.
    std::size_t width;
  };

  TableModel model;
  std::size_t features = 0;
  std::vector<std::string> state_names;
  OptimizerOptions optimizer;
  bool evicts = false;  ///< Then the stamps say which rows are idle.

  std::size_t row_floats() const { return 1 + (1 + state_names.size()) * model.width(); }
  /// About a mebibyte of them.
  std::size_t chunk_rows() const;
  /// Whether a row is saved as it was last written too, so that a resumed run owes the same
  /// penalties, to the bit.
  bool is_lazy() const;
  /// All but the keys, and the weights as they are now.
  std::vector<Column> columns() const;
};

/// Whether the file also holds the model as the equal torch.nn.Linear, which takes 16 MiB at most.
bool has_dense_copy(const TableModel& model, std::size_t features);

/// The rows that a checkpoint repeats as PyTorch's tensors: the bias, any dense layers, and the
/// weights of a small linear model.
class DenseCopy {
 public:
  explicit DenseCopy(const TableLayout& layout);

  /// Those of them that one shard holds.
  static std::vector<Key> keys(const TableLayout& layout, std::size_t shard, std::size_t shards);

  /// Passes over any other rows.
  void add(std::span<const Key> keys, std::span<const float> weights);
  void write(const hdf5::Object& model) const;

 private:
  const TableLayout& layout_;
  std::vector<float> bias_;
  std::vector<float> layers_;  // The flat vector of any dense layers.
  std::vector<float> linear_;
};

/// Makes the table's groups, without their datasets.
void create_table_groups(const hdf5::Object& file, const TableLayout& layout, double clock);

class TableWriter {
 public:
  /// Gives a snapshot's next `count` rows, or candidates, as in wire::Exported.
  using Export = std::function<Payload(std::size_t count, bool candidates)>;

  /// If `file` has the group `model`, that gets the DenseCopy.
  TableWriter(const hdf5::Object& file, const TableLayout& layout, std::size_t rows, double clock,
              std::size_t candidates = 0);

  /// `weights` are those of `rows` as they are now.
  void append(std::span<const Key> keys, std::span<const float> rows,
              std::span<const float> weights);
  void append_candidates(std::span<const Key> keys, std::span<const float> counts);
  /// All of a shard's snapshot, which was taken at `step`.
  void append(const wire::Exporting& snapshot, const Export& next, std::int64_t step);
  void finish() const;

 private:
  const TableLayout& layout_;
  hdf5::Object file_;
  std::optional<DenseCopy> copy_;
  std::size_t rows_written_ = 0;
  std::size_t candidates_written_ = 0;
};

}  // namespace drover
