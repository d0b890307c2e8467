#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "drover/core/background.h"
#include "drover/jobs/checkpoint/part_protocol.h"
#include "drover/jobs/checkpoint/sharded_model.h"
#include "drover/ps/server/shard.h"
#include "drover/ps/server/table_store.h"

namespace drover {

/// A server's end of a ParallelCheckpoint: it writes and reads its own parts, in the background.
class ShardCheckpointer final : Role {
 public:
  /// What the server holds of the model. All of it must outlive this object.
  struct Stores {
    Shard* dense = nullptr;
    std::vector<TableStore*> tables;
  };

  ShardCheckpointer(Node& node, ShardedModel model, int shard, Stores stores);

 private:
  void handle(Message message) override;
  void answer_later(std::function<Payload()> work);
  Payload take_snapshot(bool only_changes);
  Payload write(const std::string& stem);
  void read(const std::filesystem::path& checkpoint);
  void read_table(const hdf5::Object& file, std::size_t number, bool candidates);

  Node& node_;
  ShardedModel model_;
  int shard_;
  Stores stores_;

  Progress progress_;  // These three are of the last snapshot.
  LazyCopy* image_ = nullptr;
  std::vector<wire::Exporting> snapshots_;

  Background background_;
  Node::Hosting hosting_;
};

}  // namespace drover
