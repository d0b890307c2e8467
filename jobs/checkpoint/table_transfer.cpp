#include "drover/jobs/checkpoint/table_transfer.h"

#include <utility>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/optim/row_optimizer.h"
#include "drover/ps/net/key_list.h"

namespace drover {

TableTransfer::TableTransfer(ControlRpc& rpc, std::vector<int> ranks, const TableLayout& layout,
                             std::uint32_t number)
    : rpc_(rpc),
      ranks_(std::move(ranks)),
      layout_(layout),
      number_(number),
      chunk_rows_(ceil_div(std::size_t{1} << 20U, KeyedRows::bytes_for(1, layout.row_floats()))) {}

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

std::vector<wire::Measured> TableTransfer::measure() {
  std::vector<wire::Measured> shards(ranks_.size());
  for (int shard = 0; shard < std::ssize(ranks_); ++shard) {
    const Message answer =
        rpc_.ask<wire::Exported>(ranks_[shard], wire::Export{0, 0, {number_}}, "a table to save")
            .value();
    shards[shard] = {
        .shard = shard, .clock = RowTime().clock, .rows = answer.as<wire::Exported>().rows_in_all};
  }
  return shards;
}

void TableTransfer::write(const hdf5::Object& file, const std::vector<wire::Measured>& shards) {
  std::size_t rows = 0;
  std::size_t candidates = 0;
  for (const wire::Measured& shard : shards) rows += shard.rows, candidates += shard.candidates;
  TableWriter writer(file, layout_, rows, shards[0].clock);
  std::optional<CandidateWriter> counts;
  if (candidates > 0) counts.emplace(file, candidates);
  for (int shard = 0; shard < std::ssize(shards); ++shard) {
    fetch(shard, shards[shard].rows, false, [&](const KeyedRows& chunk) {
      require_finite(chunk.values, shards[shard].progress.steps);
      const std::size_t stored = chunk.keys.size() * layout_.row_floats();
      writer.append(chunk.keys, chunk.values.first(stored), chunk.values.subspan(stored));
    });
    fetch(shard, shards[shard].candidates, true,
          [&](const KeyedRows& chunk) { counts.value().append(chunk); });
  }
  writer.finish();
}

void TableTransfer::fetch(int shard, std::size_t count, bool candidates,
                          const std::function<void(const KeyedRows&)>& take) {
  std::uint64_t cursor = 0;
  for (std::size_t done = 0; done < count;) {
    const Message answer =
        rpc_.ask<wire::Exported>(ranks_[shard],
                                 wire::Export{cursor, chunk_rows_, {number_, candidates}},
                                 "rows to save")
            .value();
    cursor = answer.as<wire::Exported>().cursor;
    const KeyedRows chunk(answer.payload,
                          candidates ? 1 : layout_.row_floats() + layout_.model.width());
    if (chunk.keys.empty()) throw answer.unexpected();
    take(chunk);
    done += chunk.keys.size();
  }
}

}  // namespace drover
