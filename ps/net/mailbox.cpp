#include "drover/ps/net/mailbox.h"

#include <utility>

namespace drover {

Mailbox::Mailbox(Node& node, Channel channel)
    : node_(node),
      stop_(node.stop_token()),
      on_failure_(stop_, [this] { node_.clock().ring(bell_); }),
      hosting_(node, channel, *this) {}

void Mailbox::handle(Message message) {
  {
    const std::lock_guard lock(mutex_);
    messages_.push(std::move(message));
  }
  node_.clock().ring(bell_);
}

std::optional<Message> Mailbox::try_receive() {
  throw_if_stopped(stop_);
  const std::lock_guard lock(mutex_);
  if (messages_.empty()) return std::nullopt;
  return messages_.pop();
}

std::optional<Message> Mailbox::receive(Seconds deadline) {
  std::optional<Message> message;
  node_.clock().wait_until(bell_, deadline, [&] {
    message = try_receive();
    return message.has_value();
  });
  return message;
}

}  // namespace drover
