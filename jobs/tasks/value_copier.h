#pragma once

#include "drover/core/queue.h"
#include "drover/jobs/tasks/value_files.h"
#include "drover/ps/net/mailbox.h"

namespace drover::tasks {

/// Copies values straight between hosts, a few chunks at a time. The host that lacks one asks for
/// each chunk. Make it on the service thread.
class ValueCopier {
 public:
  using Copy = wire::Copy<Channel::window>;

  ValueCopier(Node& node, const ValueFiles& files)
      : node_(node), files_(files), mailbox_(node, Channel::window) {}

  /// Until `dismiss`, which is for any thread.
  void run();
  void dismiss() const;

 private:
  void ask_for_more();

  Node& node_;
  const ValueFiles& files_;
  Queue<Copy> copies_;  // What is still to be asked for.
  int chunks_in_flight_ = 0;
  Mailbox mailbox_;
};

}  // namespace drover::tasks
