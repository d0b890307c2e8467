#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "drover/jobs/tasks/object_table.h"
#include "drover/jobs/tasks/task_log.h"

namespace drover::tasks {

struct Task {
  enum class Kind : std::uint8_t { function, constructor, method };

  Id id = 0;
  Kind kind = Kind::function;
  Id target = 0;  ///< The value of its function or its class, or else its actor.
  Need need;
  std::uint32_t retries = 0;
  std::uint32_t name = 0;     ///< In the TaskLog.
  std::vector<Id> arguments;  ///< It starts once these are ready.
  std::vector<Id> futures;    ///< Others that its payload has.
  std::string payload;

  ProcessNumber caller = kScript;
  int depth = 0;  ///< The tasks above it, which may be waiting for it.
  std::size_t missing = 0;
  std::uint32_t deaths = 0;
  int died_on = -1;
};

/// Decides which process runs each task, and when. It only reacts to calls, and never waits.
class Scheduler {
 public:
  Scheduler(ProcessPool& pool, ObjectTable& objects, TaskLog& log, TasksSummary& totals)
      : pool_(pool), objects_(objects), log_(log), totals_(totals) {}

  /// Its value gets one reference, for the caller.
  void submit(const Process& caller, Task asked);
  void complete(Process& process, Id id, Value result, Seconds end, Seconds duration);
  /// The process has not begun these, and will not.
  void take_back(Process& process, const std::vector<Id>& ids);
  void kill_actor(Id id);
  /// Removes a process that has ended, and tries its task again if it may.
  void lose(Process& process, int status);

  /// Call it after each batch of the calls above.
  void dispatch();
  /// A value has reached that host.
  void send_waiting_tasks(int host);

  std::size_t unfinished() const { return tasks_.size(); }
  std::size_t running();
  /// What nothing will end unless the script does, if every task is waiting for ever.
  std::optional<std::string> find_deadlock();

 private:
  struct Actor {
    std::uint32_t name;
    Process* process = nullptr;
    bool made = false;
    std::optional<std::string> death;
    /// By caller, the calls from the first that lacks an argument.
    std::map<ProcessNumber, std::deque<Id>> held;
  };
  /// Deeper tasks go first, so that few processes are kept waiting for their own tasks.
  using ReadyQueue = std::map<int, std::deque<Id>, std::greater<>>;

  void admit(const Task& task);
  void release_calls(Actor& actor, ProcessNumber caller);
  std::optional<Value> failed_input(const Task& task);
  void finish(Id id, Value result);
  void settle();

  Task* front_of(ReadyQueue& queue);
  static void pop(ReadyQueue& queue);
  std::optional<ProcessPool::Place> choose_host(const Task& task);
  void send_ahead(Need need, ReadyQueue& queue);
  void assign(Process& process, const Task& task);
  void send_tasks(Process& process);
  static void unassign(Process& process, Id id);

  ProcessPool& pool_;
  ObjectTable& objects_;
  TaskLog& log_;
  TasksSummary& totals_;
  std::unordered_map<Id, Task> tasks_;
  std::unordered_map<Id, std::vector<Id>> dependents_;
  std::unordered_map<Id, Actor> actors_;
  std::map<Need, ReadyQueue, std::greater<>> ready_;  // They may name tasks that have since failed.
  std::deque<std::pair<Id, Value>> finished_;
};

}  // namespace drover::tasks
