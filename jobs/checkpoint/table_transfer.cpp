#include "drover/jobs/checkpoint/table_transfer.h"

#include <utility>

#include "drover/ps/net/key_list.h"

namespace drover {

TableTransfer::TableTransfer(ControlRpc& rpc, std::vector<int> ranks, const TableLayout& layout,
                             std::uint32_t number)
    : rpc_(rpc), ranks_(std::move(ranks)), layout_(layout), number_(number) {}

void TableTransfer::send(const TableChunk& chunk, Progress progress, bool candidates) {
  Node& node = rpc_.node();
  Routes routes;
  routes.plan(chunk.keys, ranks_.size());
  for (std::size_t shard = 0; shard < ranks_.size(); ++shard) {
    node.send(
        ranks_[shard],
        wire::Import{
            progress, chunk.clock, chunk.rows_in_all / ranks_.size(), {number_, candidates}},
        routes.pack(node.transport(), shard, chunk.rows, candidates ? 1 : layout_.row_floats()));
  }
}

std::size_t TableTransfer::count_rows() {
  std::size_t rows = 0;
  rpc_.ask_all(ranks_, wire::BeginExport{{number_}, true}, &wire::Exporting::shard,
               "a table's size",
               [&](const wire::Exporting& shard, const Payload&) { rows += shard.rows_in_all; });
  return rows;
}

std::vector<wire::Exporting> TableTransfer::take_snapshots() {
  std::vector<wire::Exporting> snapshots(ranks_.size());
  rpc_.ask_all(ranks_, wire::BeginExport{{number_}}, &wire::Exporting::shard, "a table to save",
               [&](const wire::Exporting& snapshot, const Payload&) {
                 snapshots[snapshot.shard] = snapshot;
               });
  return snapshots;
}

void TableTransfer::write(const hdf5::Object& file, const std::vector<wire::Exporting>& snapshots,
                          std::int64_t step) {
  std::size_t rows = 0;
  std::size_t candidates = 0;
  for (const wire::Exporting& each : snapshots) rows += each.rows, candidates += each.candidates;
  TableWriter writer(file, layout_, rows, snapshots[0].clock, candidates);
  for (const wire::Exporting& snapshot : snapshots) {
    const auto next = [&](std::size_t count, bool of_candidates) {
      return rpc_
          .ask<wire::Exported>(ranks_[snapshot.shard],
                               wire::Export{count, {number_, of_candidates}}, "rows to save")
          .value()
          .payload;
    };
    writer.append(snapshot, next, step);
  }
  writer.finish();
}

}  // namespace drover
