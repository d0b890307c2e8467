#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "drover/core/child.h"
#include "drover/jobs/tasks/value_files.h"
#include "drover/ps/net/node.h"

namespace drover::tasks {

/// Runs a host's processes for the scheduler, and passes their frames on unread. Make it on the
/// service thread, and use it from one task, which also gets the rank's messages through it.
class Agent final : Role {
 public:
  using Receiver = std::function<void(Message message)>;

  Agent(Node& node, const ValueFiles& files);
  ~Agent() override { stop_all(); }

  /// Takes one of the scheduler's orders, other than Dismiss.
  void obey(const Message& order);
  /// Waits a tenth of a second at most. `receive` gets the messages that came for this rank, and
  /// those about its processes, which are for the scheduler.
  void poll(const Receiver& receive);
  /// Gives them a moment to end by themselves.
  void stop_all();

 private:
  struct Process {
    std::unique_ptr<Child> child;
    std::string unsent;
    std::size_t sent = 0;  // Of that.
    bool awaits_room = false;
    bool closed = false;
    Seconds kill_at = kNever;
  };

  void handle(Message message) override;
  void start(ProcessNumber number, const std::string& description);
  void stop(Process& process, Seconds grace);
  void watch(int operation, int descriptor, std::uint64_t tag, bool for_room = false) const;
  void write_to(ProcessNumber number, Process& process);
  bool read_from(ProcessNumber number, Process& process, const Receiver& receive);
  void reap(const Receiver& receive);

  Node& node_;
  const ValueFiles& files_;
  Descriptor epoll_, doorbell_;
  std::map<ProcessNumber, Process> processes_;
  std::vector<char> buffer_;
  Seconds next_reaping_ = 0;

  std::mutex mutex_;  // Guards the inbox.
  std::vector<Message> inbox_;
  Node::Hosting orders_, news_;
};

}  // namespace drover::tasks
