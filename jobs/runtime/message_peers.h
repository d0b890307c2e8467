#pragma once

#include <vector>

#include "drover/ps/net/mailbox.h"
#include "drover/workers/data/peers.h"

namespace drover {

/// Peers over the job's transport. Make it on the service thread, use it from one task, and end it
/// before the workers join a collective, whose channel it borrows.
class MessagePeers final : public Peers {
 public:
  /// `ranks` are the workers', in their order. A rank that is not among them must not use it.
  MessagePeers(Node& node, std::vector<int> ranks);

  void send(std::size_t worker, std::string_view bytes) override;
  std::string receive(std::size_t worker) override;

 private:
  Node& node_;
  std::vector<int> ranks_;
  std::vector<Queue<Payload>> received_;  // By worker.
  Mailbox mailbox_;
};

}  // namespace drover
