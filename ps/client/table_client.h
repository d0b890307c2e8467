#pragma once

#include <span>
#include <vector>

#include "drover/ps/client/requests.h"
#include "drover/ps/net/key_list.h"

namespace drover {

/// A worker's access to a sparse table. Keys must be distinct, and arrays hold a row for each, in
/// their order. Make it on the service thread, and use it from one task.
class TableClient {
 public:
  struct Options {
    int worker;
    std::vector<int> ranks;
    std::size_t width;
    Seconds patience = kNever;
  };

  TableClient(Node& node, const Options& options);

  std::size_t shards() const { return requests_.shards(); }

  /// Reads rows for the push that follows `pushes_first` others, once the consistency mode allows
  /// that one. So reading ahead gives no staler rows than the mode does.
  Ticket pull(const Routes& keys, std::int64_t pushes_first = 0);
  /// Reads rows as they are, whatever the mode. One that was never pushed is zeros.
  Ticket peek(const Routes& keys);
  void wait(Ticket read, const Routes& keys, std::span<float> rows);

  /// The gradient is taken to come from the rows last waited for, and is free on return.
  Ticket push(const Routes& keys, std::span<const float> gradient, Commit commit);
  /// Returns its staleness on the shard where it was greatest.
  std::int64_t wait(Ticket push) { return requests_.wait(push).staleness; }

  Traffic take_traffic() { return requests_.take_traffic(); }

 private:
  Ticket read(wire::Read read, std::int64_t clock, const Routes& keys);

  const Transport& transport_;
  std::size_t width_;
  Requests requests_;
};

}  // namespace drover
