#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "drover/core/queue.h"
#include "drover/optim/exact_sum.h"
#include "drover/ps/consistency.h"
#include "drover/ps/groups.h"
#include "drover/ps/node.h"
#include "drover/ps/protocol.h"
#include "drover/ps/shard.h"
#include "drover/ps/sharding.h"

namespace drover {

/// Serves one shard from host memory: applies each push once, and answers reads as the consistency
/// mode allows. A gradient that is not finite is never applied, and fails the job.
class Server final : Role {
 public:
  struct Options {
    int shard;
    Sharding sharding;
    Consistency consistency;
    Learning learning;
    Groups groups;
  };

  Server(Node& node, Options options);

 private:
  struct Pushed {
    wire::Push push;
    Payload gradient;
    int source;
  };
  struct Reader {
    wire::ReturnAddress address;
    int source;
    std::int64_t staleness;
  };

  void handle(Message message) override;
  void take(Pushed pushed);
  void apply_push(const Groups::Members& group);
  void add_to_mean(const Groups::Members& group, float weight, bool first);
  Range part_of(std::size_t worker) const;
  void retire(const Groups::Members& group, std::int64_t version);
  void advance_rounds();
  void average_round();
  void share_partial_norm();
  void finish_round(double squared_norm);
  void tick(std::size_t worker);
  void answer_or_hold(const Reader& reader);
  void answer_held();
  void answer(const Reader& reader);

  Node& node_;
  Options options_;
  std::unique_ptr<Device> device_;
  Shard shard_;

  std::vector<std::int64_t> applied_;  // Each worker's clock, as far as this shard has applied it.
  std::int64_t slowest_ = 0;           // The least of those,
  std::size_t at_slowest_ = 0;         // and how many workers have it.
  std::vector<Reader> held_;

  // Pushes that wait for the rest of their group, or of their round.
  std::vector<Queue<Pushed>> waiting_;  // By worker.
  std::size_t workers_waiting_ = 0;
  std::vector<float> mean_;

  // The synchronous round in the making.
  std::int64_t round_samples_ = 0;
  bool averaged_ = false;
  std::vector<Queue<ExactSum>> partial_norms_;  // By shard.

  Node::Hosting hosting_;
};

}  // namespace drover
