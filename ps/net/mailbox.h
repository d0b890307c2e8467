#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "drover/core/queue.h"
#include "drover/ps/net/node.h"

namespace drover {

/// Passes one channel's messages from the service thread to a task, so that the task can be
/// straight-line code. Make it on the service thread.
class Mailbox final : Role {
 public:
  Mailbox(Node& node, Channel channel);

  /// Returns nothing at the deadline, and throws once the job has failed.
  std::optional<Message> receive(Seconds deadline);
  std::optional<Message> try_receive();

 private:
  void handle(Message message) override;

  Node& node_;
  std::stop_token stop_;
  std::mutex mutex_;
  Queue<Message> messages_;
  Bell bell_;
  std::stop_callback<std::function<void()>> on_failure_;
  Node::Hosting hosting_;
};

}  // namespace drover
