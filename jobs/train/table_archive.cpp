#include <algorithm>
#include <utility>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/table_transfer.h"
#include "drover/jobs/train/archive.h"
#include "drover/optim/row_optimizer.h"

namespace drover {
namespace {

class TableArchive final : public Archive {
 public:
  TableArchive(ControlRpc& rpc, const Plan& plan, const StartingPoint& start, Console& console)
      : rpc_(rpc),
        writers_line_(rpc.node(), {plan.config.stall_timeout, plan.config.timeout},
                      Channel::archive),
        plan_(plan),
        ranks_(plan.sharding.ranks()),
        start_(start),
        parts_(writers_line_, plan.sharded_model(), plan.config, console),
        layout_(parts_.model().tables.front().layout),
        transfer_(writers_line_, ranks_, layout_),
        shards_(ranks_.size()) {}

  ModelWriter untrained() override {
    return [this](const hdf5::Object& file) {
      if (plan_.config.init_from.empty())
        return TableWriter(file, layout_, 0, RowTime().clock).finish();
      read_checkpoint(checkpoint_at(plan_.config.init_from),
                      [&](const hdf5::Object& source) { copy_weights(source, file, layout_); });
    };
  }

  void load() override {
    if (!start_.manifest.parts.empty() && parts_.possible()) {
      parts_.load(start_.manifest.progress);
      measure(start_.manifest.progress);
      return refuse_full_table();
    }
    send(false);
    if (plan_.config.min_count > 1) send(true);
  }

  bool can_hold() override { return false; }

  Snapshot take(Progress progress, Occasion occasion) override {
    measure(progress);
    std::size_t rows = 0;
    for (const wire::Measured& shard : shards_) rows += shard.rows;
    const auto bytes = static_cast<double>(KeyedRows::bytes_for(rows, layout_.row_floats()));
    if (ParallelCheckpoint::wanted(plan_.config, bytes) && parts_.possible())
      return {parts_.take(progress, occasion == Occasion::midway)};
    return {[this, progress, snapshots = transfer_.take_snapshots()](const hdf5::Object& file) {
      transfer_.write(file, snapshots, progress.steps);
    }};
  }

  std::vector<TableSize> table_sizes() const override {
    std::vector<TableSize> sizes;
    sizes.reserve(shards_.size());
    for (const wire::Measured& shard : shards_) sizes.push_back({shard.rows, shard.bytes});
    return sizes;
  }

 private:
  void measure(Progress progress) {
    rpc_.ask_all(ranks_, wire::Measure{false}, &wire::Measured::shard, "a table's size",
                 [&](const wire::Measured& shard, const Payload&) {
                   require_progress(shard.shard, shard.progress, progress);
                   shards_[shard.shard] = shard;
                 });
  }

  void refuse_full_table() const {
    if (const auto& full = rpc_.full_table()) throw InputError(describe(*full));
  }

  void send(bool candidates) {
    TableReader reader(layout_, {.candidates = candidates});
    TableChunk chunk;
    do {  // Even an empty table has its progress.
      read_checkpoint(checkpoint_at(plan_.config.out),
                      [&](const hdf5::Object& file) { chunk = reader.next(file); });
      transfer_.send(chunk, start_.manifest.progress, candidates);
      rpc_.collect(
          ranks_, &wire::Measured::shard, "a table to load",
          [&](const wire::Measured& shard, const Payload&) { shards_[shard.shard] = shard; });
      refuse_full_table();
    } while (!chunk.keys.empty());
  }

  ControlRpc& rpc_;
  ControlRpc writers_line_;  // For the thread that writes.
  const Plan& plan_;
  const std::vector<int>& ranks_;
  const StartingPoint& start_;
  ParallelCheckpoint parts_;
  const TableLayout& layout_;
  TableTransfer transfer_;
  std::vector<wire::Measured> shards_;
};

}  // namespace

std::unique_ptr<Archive> make_table_archive(ControlRpc& rpc, const Plan& plan,
                                            const StartingPoint& start, Console& console) {
  return std::make_unique<TableArchive>(rpc, plan, start, console);
}

}  // namespace drover
