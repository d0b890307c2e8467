#pragma once

#include <functional>
#include <vector>

#include "drover/jobs/checkpoint/table_file.h"
#include "drover/jobs/runtime/control_rpc.h"
#include "drover/ps/net/protocol.h"

namespace drover {

/// Moves a table between a checkpoint and its servers, about a mebibyte at a time.
class TableTransfer {
 public:
  /// `rpc` is on the archive's channel. The layout must outlive it.
  TableTransfer(ControlRpc& rpc, std::vector<int> ranks, const TableLayout& layout,
                std::uint32_t number = 0);

  std::size_t chunk_rows() const { return chunk_rows_; }

  /// Sends each server its part of a chunk. The caller awaits their answers.
  void send(const TableChunk& chunk, Progress progress, bool candidates = false);

  /// Of each shard, now.
  std::vector<wire::Measured> measure();
  /// Writes shards that have those sizes.
  void write(const hdf5::Object& file, const std::vector<wire::Measured>& shards);

 private:
  void fetch(int shard, std::size_t count, bool candidates,
             const std::function<void(const KeyedRows&)>& take);

  ControlRpc& rpc_;
  std::vector<int> ranks_;
  const TableLayout& layout_;
  std::uint32_t number_;
  std::size_t chunk_rows_;
};

}  // namespace drover
