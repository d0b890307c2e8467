#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "drover/jobs/tasks/frames.h"
#include "drover/jobs/tasks/hosts.h"

namespace drover::tasks {

/// The scheduler's view of the script, a worker or an actor.
struct Process {
  enum class Wait : std::uint8_t { none, for_a_while, for_ever };

  ProcessNumber number = kScript;
  int host = 0;
  int slot = 0;  ///< The lowest that no other process of its host had.
  Need need;
  std::vector<int> gpus;

  std::deque<Id> assigned;  ///< It runs them in this order,
  std::size_t sent = 0;     ///< and has been sent so many.
  Id actor = 0;             ///< The one that it is, if any.
  Id last_function = 0;     ///< It need not be sent that again.
  Wait wait = Wait::none;   ///< For futures, during which its CPUs are free.
  bool greeted = false;
  bool stopping = false;

  std::unordered_map<Id, std::uint32_t> futures;  ///< How many it has of each.
  std::vector<Extent> unsealed;                   ///< Room that it is writing values to.

  std::string input, output;  ///< From it, and for it.
  bool has_cpus = false;      ///< These three belong to the pool.
  bool has_gpus = false;
  std::optional<Seconds> idle_since;
};

/// Starts and stops the processes of all hosts, and keeps count of what they use.
class ProcessPool {
 public:
  struct Place {
    int host;
    std::vector<int> gpus;
  };

  ProcessPool(const Node& node, const std::vector<HostInfo>& hosts, Post post);

  const std::vector<HostInfo>& hosts() const { return hosts_; }
  const FreeResources& free(int host) const { return free_[host]; }
  /// Its processes that have a task, or are actors.
  int count_busy(int host) const { return busy_[host]; }
  std::map<ProcessNumber, Process>& all() { return processes_; }
  /// Null once it has ended.
  Process* find(ProcessNumber number);

  void start_script(const std::vector<std::string>& command,
                    const std::map<std::string, std::string>& variables);
  /// As the script says, with what a worker must know of it, which only they read.
  void set_worker_command(std::vector<std::string> command, std::string script);
  /// An idle worker that suits, or else a new one.
  Process& employ(const Place& place, Need need);
  /// Call it when a process's tasks, its actor or its wait have changed.
  void update(Process& process);
  void stop(Process& process, Seconds grace);
  /// Those that a burst of waiting tasks has left over.
  void stop_spare_workers();
  void remove(Process& process);

  /// It is sent by `flush`.
  FrameWriter frame(Process& process, Op op);
  void flush();

 private:
  Process& start(const Place& place, Need need, const std::vector<std::string>& command,
                 const std::map<std::string, std::string>& variables);
  void set_idle(Process& process, bool idle);

  const Node& node_;
  const std::vector<HostInfo>& hosts_;
  Post post_;
  std::vector<FreeResources> free_;  // These four are by host.
  std::vector<int> busy_;
  std::vector<std::vector<Process*>> idle_;  // The last to finish is last.
  std::vector<std::vector<bool>> slots_taken_;
  std::map<ProcessNumber, Process> processes_;
  ProcessNumber next_number_ = kScript;
  std::vector<ProcessNumber> with_output_;
  std::vector<std::string> worker_command_;
  std::string script_;
  std::map<std::string, std::string> shared_variables_;
};

}  // namespace drover::tasks
