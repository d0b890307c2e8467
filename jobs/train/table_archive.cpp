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
                plan.hyperparameters.learning.optimizer.l2_of_factors(),
                plan.config.evict_after > 0},
        transfer_(writers_line_, ranks_, layout_),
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
    load_part(false);
    if (plan_.config.min_count > 1) load_part(true);
  }

  Snapshot take(Progress progress, Occasion occasion) override {
    rpc_.ask_all(ranks_, wire::Measure{false, occasion == Occasion::midway ? chunk_rows_ : 0},
                 &wire::Measured::shard, "a table to save",
                 [&](const wire::Measured& shard, const Payload&) {
                   require_progress(shard.shard, shard.progress, progress);
                   shards_[shard.shard] = shard;
                 });
    const auto write = [this](const hdf5::Object& file) { transfer_.write(file, shards_); };
    return {write, !std::ranges::all_of(shards_, &wire::Measured::copied)};
  }

  std::vector<TableSize> table_sizes() const override {
    std::vector<TableSize> sizes;
    sizes.reserve(shards_.size());
    for (const wire::Measured& shard : shards_) sizes.push_back({shard.rows, shard.bytes});
    return sizes;
  }

 private:
  void load_part(bool candidates) {
    std::size_t done = 0;
    TableChunk chunk;
    do {  // Even an empty table has its progress.
      read_checkpoint(checkpoint_at(plan_.config.out), [&](const hdf5::Object& file) {
        chunk = candidates ? read_candidates(file, done, chunk_rows_)
                           : read_table(file, layout_, done, chunk_rows_);
      });
      transfer_.send(chunk, start_.manifest.progress, candidates);
      rpc_.collect(
          ranks_, &wire::Measured::shard, "a table to load",
          [&](const wire::Measured& shard, const Payload&) { shards_[shard.shard] = shard; });
      if (const auto& full = rpc_.full_table()) throw InputError(describe(*full));
      done += chunk.keys.size();
    } while (!chunk.keys.empty());
  }

  ControlRpc& rpc_;
  ControlRpc writers_line_;  // For the thread that writes.
  const Plan& plan_;
  const std::vector<int>& ranks_;
  const StartingPoint& start_;
  TableLayout layout_;
  TableTransfer transfer_;
  std::size_t chunk_rows_ = transfer_.chunk_rows();
  std::vector<wire::Measured> shards_;
};

}  // namespace

std::unique_ptr<Archive> make_table_archive(ControlRpc& rpc, const Plan& plan,
                                            const StartingPoint& start) {
  return std::make_unique<TableArchive>(rpc, plan, start);
}

}  // namespace drover
