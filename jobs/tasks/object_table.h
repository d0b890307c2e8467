#pragma once

#include <array>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/tasks/extent_allocator.h"
#include "drover/jobs/tasks/process_pool.h"

namespace drover::tasks {

/// A task's result, or what was put.
struct Value {
  enum class Kind : std::uint8_t {
    small,      ///< Its bytes travel with the frames.
    stored,     ///< They lie on some hosts.
    raised,     ///< The bytes are an exception.
    task_died,  ///< For these two, they are a message.
    actor_died,
    pending,  ///< To a process that has not asked for the bytes, this says that they are ready.
  };

  Kind kind = Kind::pending;
  std::string bytes;
  std::vector<Id> futures;  ///< Those within it.
  int host = 0;             ///< These two are of a stored one.
  Extent extent;
};

/// Knows where every value lies, and who has a future of it. It has a value copied to the hosts
/// that want it, and frees all copies when its last future goes.
class ObjectTable {
 public:
  ObjectTable(ProcessPool& pool, Post post, TasksSummary& totals);

  /// Of a value to come, with one reference.
  void declare(Id id);
  void set(Id id, Value value);
  void hold(Id id) { ++at(id).references; }
  void release(Id id);
  /// Has `take_freed` tell of it.
  void track(Id id) { at(id).tracked = true; }
  std::vector<Id> take_freed() { return std::exchange(freed_, {}); }

  bool is_ready(Id id) { return at(id).kind != Value::Kind::pending; }
  /// Nothing unless its task failed.
  std::optional<Value> failure(Id id);
  bool is_stored(Id id) { return at(id).kind == Value::Kind::stored; }
  /// 0 unless it is stored there, or on its way.
  std::uint64_t bytes_on(Id id, int host);

  /// In the host's memory while that has room, and then on its disk.
  Extent allocate(int host, std::uint64_t bytes);
  void free(int host, const Extent& extent);

  /// Whether a value that is ready can be read on a host. If not, it is on its way.
  bool bring(Id id, int host);
  void note_copied(Id id, int host);
  bool is_copying() const { return copies_in_flight_ > 0; }
  /// Of one that can be read there.
  void write(FrameWriter& frame, Id id, int host);

  /// Tells a process once the value is ready, or with `fetch` once it can read it.
  void watch(Id id, ProcessNumber process, bool fetch);

 private:
  struct Copy {
    enum class State : std::uint8_t { wanted, on_its_way, whole };
    int host;
    Extent extent;
    State state;
  };
  struct Watcher {
    ProcessNumber process;
    bool fetch;
  };
  /// What most lack, of the million small values that a script may hold.
  struct Details {
    std::vector<Id> futures;
    std::vector<Copy> copies;
    std::vector<Watcher> watchers;
    std::size_t copies_begun = 0;
  };
  struct Object {
    std::uint32_t references = 1;
    Value::Kind kind = Value::Kind::pending;
    bool tracked = false;
    std::string bytes;
    std::unique_ptr<Details> details;

    Details& more() { return details ? *details : *(details = std::make_unique<Details>()); }
    Copy* copy_on(int host) const;
  };
  struct Store {
    std::array<ExtentAllocator, 2> files;
    std::uint64_t memory_used = 0;
  };

  Object& at(Id id);
  void begin_copies(Id id);
  bool tell(Id id, const Watcher& watcher);
  void tell_watchers(Id id);

  ProcessPool& pool_;
  Post post_;
  TasksSummary& totals_;
  std::unordered_map<Id, Object> objects_;
  std::vector<Store> stores_;  // By host.
  std::vector<Id> freed_;
  std::size_t copies_in_flight_ = 0;
};

}  // namespace drover::tasks
