#include "drover/jobs/runtime/message_peers.h"

#include <algorithm>
#include <utility>

namespace drover {
namespace {

struct Loaded {
  static constexpr Kind kKind{Channel::collective, 255};
  std::size_t worker;
};

}  // namespace

MessagePeers::MessagePeers(Node& node, std::vector<int> ranks)
    : Peers(std::ranges::find(ranks, node.rank()) - ranks.begin(), ranks.size()),
      node_(node),
      ranks_(std::move(ranks)),
      received_(count()),
      mailbox_(node, Channel::collective) {}

void MessagePeers::send(std::size_t worker, std::string_view bytes) {
  node_.send(ranks_.at(worker), Loaded{index()}, node_.transport().copy_of(bytes));
}

std::string MessagePeers::receive(std::size_t worker) {
  while (received_.at(worker).empty()) {
    // Loading as a whole has a deadline, which fails the job and so ends this wait.
    Message message = mailbox_.receive(kNever).value();
    received_.at(message.as<Loaded>().worker).push(std::move(message.payload));
  }
  return received_[worker].pop().text();
}

}  // namespace drover
