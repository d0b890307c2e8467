#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "drover/core/queue.h"
#include "drover/ps/net/groups.h"
#include "drover/ps/net/node.h"
#include "drover/ps/server/clocks.h"
#include "drover/ps/server/consistency.h"
#include "drover/ps/server/store.h"

namespace drover {

/// Serves one shard: applies each push once, and answers reads as the consistency mode allows.
/// A gradient that is not finite is never applied, and fails the job.
///
/// A lost worker's last push may have reached only some shards. The others then apply a gradient of
/// zero in its place, so that all count the same pushes. Slices that were applied stay so.
class Server final : Role {
 public:
  struct Options {
    int shard;
    std::vector<int> ranks;  ///< Of all the servers.
    Consistency consistency;
    Groups groups;
    bool clips = false;  ///< Then a synchronous round's norm is added up over the shards.
    /// If set, the coordinator says who reads and pushes when, and a round is this many groups.
    std::optional<int> participants;
    bool sliced = false;  ///< Pushes come in slices. Not in rounds.
  };

  Server(Node& node, Options options, std::unique_ptr<Store> store);

 private:
  struct Pushed {
    wire::Push push;
    Payload gradient;
    int source;  // kNobody for one that stands in for a lost worker's.
  };
  static constexpr int kNobody = -1;

  /// What the shards have said of a lost worker.
  struct Parting {
    std::size_t answers = 0;
    wire::LastPush latest{};
    std::int64_t clock_owed = 0;
  };

  struct Reader {
    std::int64_t worker;
    wire::ReturnAddress address;
    Payload request;
    int source;
    std::int64_t staleness;
  };

  void handle(Message message) override;
  bool must_defer(const Message& message) const;
  void take_slice(const Message& message);
  void check(const wire::Push& push, int source) const;
  void take(Pushed pushed);
  bool ready(const Groups::Members& group) const;
  void apply_push(const Groups::Members& group);
  void add_terms(const Groups::Members& group, float share);
  void retire(const Groups::Members& group, std::int64_t version);

  void advance_rounds();
  void average_round();
  void share_partial_norm();
  void finish_round(double squared_norm);

  void tick(std::size_t worker);
  std::int64_t received_from(std::size_t worker) const;

  void drop(const wire::Drop& order);
  void hear(const wire::LastPush& last);
  void remove_parted();
  void hold(const Message& order);

  void answer_or_hold(Reader reader);
  void answer_held();
  void answer(const Reader& reader);

  Node& node_;
  Options options_;
  std::unique_ptr<Store> store_;

  Clocks applied_;
  std::vector<std::int64_t> last_samples_;  // By worker, of the last push received.
  std::vector<double> usual_staleness_;     // By worker.
  std::vector<Reader> held_;

  // Pushes that wait for the rest of their group, or of their round.
  std::vector<Queue<Pushed>> waiting_;  // By worker.
  int groups_ready_ = 0;                // Those with a push from every member.
  std::vector<Store::Term> terms_;
  std::vector<bool> part_applied_;  // By group: some slices of its next push have been.

  // The synchronous round in the making.
  std::int64_t round_samples_ = 0;
  bool averaged_ = false;
  std::vector<Queue<ExactSum>> partial_norms_;  // By shard.

  std::map<std::int64_t, Parting> parting_;  // By worker.
  bool holding_ = false;
  Queue<Message> deferred_;

  Node::Hosting hosting_;
};

}  // namespace drover
