#pragma once

#include <vector>

#include "drover/jobs/checkpoint/table_reader.h"
#include "drover/jobs/runtime/control_rpc.h"
#include "drover/ps/net/protocol.h"

namespace drover {

/// Moves a table between a checkpoint and its servers through rank 0, about a mebibyte at a time.
class TableTransfer {
 public:
  /// `rpc` is on the archive's channel. The layout must outlive it.
  TableTransfer(ControlRpc& rpc, std::vector<int> ranks, const TableLayout& layout,
                std::uint32_t number = 0);

  /// Sends each server its part of a chunk. The caller awaits their answers.
  void send(const TableChunk& chunk, Progress progress, bool candidates = false);

  std::size_t count_rows();
  /// Has each shard take one.
  std::vector<wire::Exporting> take_snapshots();
  /// Writes those, which were taken at `step`.
  void write(const hdf5::Object& file, const std::vector<wire::Exporting>& snapshots,
             std::int64_t step);

 private:
  ControlRpc& rpc_;
  std::vector<int> ranks_;
  const TableLayout& layout_;
  std::uint32_t number_;
};

}  // namespace drover
