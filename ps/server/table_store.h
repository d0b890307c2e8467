#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <vector>

#include "drover/optim/row_optimizer.h"
#include "drover/ps/net/key_list.h"
#include "drover/ps/net/node.h"
#include "drover/ps/server/shard.h"
#include "drover/ps/server/store.h"
#include "drover/ps/server/table_shard.h"

namespace drover {

/// One shard of a sparse table. A row is created by its first push. Until then it reads as its
/// initial weights for training, and as zeros otherwise, so evaluating does not grow the table.
class TableStore final : public Store {
 public:
  struct Options {
    int shard;
    std::size_t width;  ///< Weights in a row.
    Learning learning;
    TableShard::Initialise initialise;
    double max_bytes = std::numeric_limits<double>::infinity();
    /// A key gets its row in the step that is its `min_count`th in an epoch of so many samples.
    std::int64_t min_count = 1;
    std::int64_t epoch = 1;
    /// If set, then after every so many steps, the rows that none of them touched are removed.
    std::int64_t evict_after = 0;
  };

  TableStore(Node& node, Options options);

  Progress progress() const override { return progress_; }
  void combine(std::span<const Term> terms) override;
  ExactSum squares() const override;
  void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) override;
  Payload read(const wire::ReturnAddress& address, const Payload& request,
               double staleness) override;
  void obey(const Message& message) override;

  // For checkpoints. Each is what `obey` does for a message, without the answer.

  /// With Snapshot::changes it takes a new base instead, once those are half of the rows.
  wire::Exporting begin_export(RowTable::Snapshot kind);
  /// For any thread.
  Payload export_rows(std::size_t count, bool candidates);
  /// For any thread, before training starts.
  void import_rows(const wire::Import& order, std::span<const Key> keys,
                   std::span<const float> rows);
  void import_rows(const Message& message);

 private:
  wire::Measured measure(bool norms);
  void admit();
  RowTime now() const;
  void warn_if_full();
  double bytes() { return shard_.table().bytes() + candidates_.bytes(); }

  Node& node_;
  Options options_;
  TableShard shard_;
  RowTable candidates_{1};  // Each key's count.
  Progress progress_;
  double clock_ = 1;
  bool warned_ = false;

  std::mutex mutex_;  // Keeps steps and the reader of a snapshot apart.
  RowTime exported_at_;

  // The next update: a lone push where it lies, or else a sum.
  std::span<const Key> keys_;
  std::span<const float> gradient_;
  KeyList summed_keys_;
  std::vector<float> sum_;
  std::vector<Key> admitted_keys_;
  std::vector<float> admitted_gradient_;
};

}  // namespace drover
