#include <algorithm>
#include <utility>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/table_file.h"
#include "drover/jobs/train/archive.h"
#include "drover/optim/row_optimizer.h"
#include "drover/ps/net/key_list.h"

namespace drover {
namespace {

/// Of the table, rank 0 holds about this much at a time.
constexpr std::size_t kChunkBytes = 1 << 20;

class TableArchive final : public Archive {
 public:
  TableArchive(ControlRpc& rpc, const Plan& plan, const StartingPoint& start)
      : rpc_(rpc),
        writers_line_(rpc.node(), {plan.config.stall_timeout, plan.config.timeout},
                      Channel::archive),
        plan_(plan),
        ranks_(plan.sharding.ranks()),
        start_(start),
        layout_{plan.table.value(),
                plan.job_info.problem.shape.size(),
                plan.hyperparameters.state_names,
                plan.config.optimizer.l1,
                plan.hyperparameters.learning.optimizer.l2,
                plan.hyperparameters.learning.optimizer.l2_of_factors()},
        chunk_rows_(ceil_div(kChunkBytes, KeyedRows::bytes_for(1, layout_.row_floats()))),
        shards_(ranks_.size()) {}

  ModelWriter untrained() override {
    return [this](const hdf5::Object& file) {
      if (plan_.config.init_from.empty())
        return TableWriter(file, layout_, 0, RowTime().clock).finish();
      read_checkpoint(checkpoint_at(plan_.config.init_from), [&](const hdf5::Object& source) {
        copy_weights(source, file, layout_, chunk_rows_);
      });
    };
  }

  void load() override {
    std::size_t done = 0;
    TableChunk chunk;
    do {  // Even an empty table has its progress.
      read_checkpoint(checkpoint_at(plan_.config.out), [&](const hdf5::Object& file) {
        chunk = read_table(file, layout_, done, chunk_rows_);
      });
      import_rows(chunk);
      done += chunk.keys.size();
    } while (!chunk.keys.empty());
  }

  Snapshot take(Progress progress, Occasion occasion) override {
    rpc_.ask_all(ranks_, wire::Measure{false, occasion == Occasion::midway ? chunk_rows_ : 0},
                 &wire::Measured::shard, "a table to save",
                 [&](const wire::Measured& shard, const Payload&) {
                   require_progress(shard.shard, shard.progress, progress);
                   shards_[shard.shard] = shard;
                 });
    const auto write = [this](const hdf5::Object& file) {
      std::size_t rows = 0;
      for (const wire::Measured& shard : shards_) rows += shard.rows;
      TableWriter writer(file, layout_, rows, shards_[0].clock);
      for (const wire::Measured& shard : shards_) export_rows(shard, writer);
      writer.finish();
    };
    return {write, !std::ranges::all_of(shards_, &wire::Measured::copied)};
  }

  std::vector<TableSize> table_sizes() const override {
    std::vector<TableSize> sizes;
    sizes.reserve(shards_.size());
    for (const wire::Measured& shard : shards_) sizes.push_back({shard.rows, shard.bytes});
    return sizes;
  }

 private:
  void import_rows(const TableChunk& chunk) {
    const std::size_t floats = layout_.row_floats();
    Node& node = rpc_.node();
    Routes routes;
    routes.plan(chunk.keys, ranks_.size());
    for (std::size_t shard = 0; shard < ranks_.size(); ++shard) {
      node.send(
          ranks_[shard],
          wire::Import{start_.manifest.progress, chunk.clock, chunk.rows_in_all / ranks_.size()},
          routes.pack(node.transport(), shard, chunk.rows, floats));
    }
    rpc_.collect(
        ranks_, &wire::Measured::shard, "a table to load",
        [&](const wire::Measured& shard, const Payload&) { shards_[shard.shard] = shard; });
    if (const auto& full = rpc_.full_table()) throw InputError(describe(*full));
  }

  void export_rows(const wire::Measured& shard, TableWriter& writer) {
    const std::size_t floats = layout_.row_floats();
    std::uint64_t cursor = 0;
    for (std::size_t done = 0; done < shard.rows;) {
      const Message answer =
          writers_line_
              .ask<wire::Exported>(ranks_[shard.shard], wire::Export{cursor, chunk_rows_},
                                   "rows to save")
              .value();
      cursor = answer.as<wire::Exported>().cursor;
      const KeyedRows chunk(answer.payload, floats + layout_.model.width());
      if (chunk.keys.empty()) throw answer.unexpected();
      require_finite(chunk.values, shard.progress.steps);
      const std::size_t stored = chunk.keys.size() * floats;
      writer.append(chunk.keys, chunk.values.first(stored), chunk.values.subspan(stored));
      done += chunk.keys.size();
    }
  }

  ControlRpc& rpc_;
  ControlRpc writers_line_;  // For the thread that writes.
  const Plan& plan_;
  const std::vector<int>& ranks_;
  const StartingPoint& start_;
  TableLayout layout_;
  std::size_t chunk_rows_;
  std::vector<wire::Measured> shards_;
};

}  // namespace

std::unique_ptr<Archive> make_table_archive(ControlRpc& rpc, const Plan& plan,
                                            const StartingPoint& start) {
  return std::make_unique<TableArchive>(rpc, plan, start);
}

}  // namespace drover
