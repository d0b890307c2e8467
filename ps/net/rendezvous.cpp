#include "drover/ps/net/rendezvous.h"

#include <algorithm>

namespace drover {
namespace {

struct Text {
  static constexpr Kind kKind{Channel::rendezvous, 0};
};

/// What rank 0 broadcasts. Different ways can overtake each other, so it is numbered.
struct News {
  static constexpr Kind kKind{Channel::rendezvous, 1};
  std::int64_t number;
  bool relayed;
};

constexpr std::size_t kMostSentDirectly = 256;
constexpr int kFanOut = 8;

}  // namespace

Rendezvous::Rendezvous(Node& node, Seconds patience)
    : node_(node),
      patience_(patience),
      received_(node.rank() == 0 ? node.size() : 0),
      hosting_(node, Channel::rendezvous, *this) {}

void Rendezvous::handle(Message message) {
  if (message.is<Text>()) {
    received_.at(message.source).push(message.payload.text());
    return;
  }
  const auto news = message.as<News>();
  news_[news.number] = message.payload.text();
  if (news.relayed) relay(news.number, news_[news.number]);
}

void Rendezvous::relay(std::int64_t number, std::string_view text) {
  const int first = node_.rank() * kFanOut + 1;
  for (int to = first; to < std::min(first + kFanOut, node_.size()); ++to)
    node_.send(to, News{number, true}, node_.transport().copy_of(text));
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
  const std::int64_t number = broadcasts_++;
  if (node_.rank() != 0) {
    // Rank 0 has the deadline for whatever it is waiting for, and heartbeats show that it is alive.
    node_.serve_until([&] { return news_.contains(number); });
    return std::move(news_.extract(number).mapped());
  }
  if (text.size() > kMostSentDirectly) {
    relay(number, text);
  } else {
    for (int to = 1; to < node_.size(); ++to)
      node_.send(to, News{number, false}, node_.transport().copy_of(text));
  }
  return std::string(text);
}

}  // namespace drover
