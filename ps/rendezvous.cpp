#include "drover/ps/rendezvous.h"

namespace drover {
namespace {

struct Text {
  static constexpr Kind kKind{Channel::rendezvous, 0};
};

}  // namespace

Rendezvous::Rendezvous(Node& node, Seconds patience)
    : node_(node),
      patience_(patience),
      received_(node.rank() == 0 ? node.size() : 1),
      hosting_(node, Channel::rendezvous, *this) {}

void Rendezvous::handle(Message message) {
  message.as<Text>();
  received_.at(message.source).push(message.payload.text());
}

std::vector<std::string> Rendezvous::gather(std::string_view text, std::string_view activity) {
  if (node_.rank() != 0) {
    node_.send(0, Text{}, node_.transport().copy_of(text));
    return {};
  }
  std::vector<std::string> texts{std::string(text)};
  const Seconds deadline = node_.clock().now() + patience_;
  for (int rank = 1; rank < node_.size(); ++rank) {
    if (!node_.serve_until([&] { return !received_[rank].empty() || node_.has_given_up(rank); },
                           deadline)) {
      throw node_.overdue(rank, activity, patience_);
    }
    texts.push_back(received_[rank].empty() ? "" : received_[rank].pop());
  }
  return texts;
}

std::string Rendezvous::broadcast(std::string_view text) {
  if (node_.rank() == 0) {
    for (int to = 1; to < node_.size(); ++to)
      node_.send(to, Text{}, node_.transport().copy_of(text));
    return std::string(text);
  }
  // Rank 0 has the deadline for whatever it is waiting for, and heartbeats show that it is alive.
  node_.serve_until([&] { return !received_[0].empty(); });
  return received_[0].pop();
}

}  // namespace drover
