// What the scheduler on rank 0 and each host's agent say to one another.
#pragma once

#include <cstdint>
#include <functional>

#include "drover/core/clock.h"
#include "drover/ps/net/message.h"

namespace drover::tasks {

/// Names a value, and the task that makes it. The process that asks for either chooses it.
using Id = std::uint64_t;
using ProcessNumber = std::uint32_t;
inline constexpr ProcessNumber kScript = 0;

/// Where a value lies on a host.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint64_t on_disk = 0;  ///< 1 in its spill file, and 0 in its shared memory.

  bool operator==(const Extent&) const = default;
};

/// What a process gets to end by itself, once its socket is closed.
inline constexpr Seconds kTimeToTidyUp = 2;

/// Sends a host's agent a message. Those for one host keep their order.
using Post = std::function<void(int host, Message message)>;

namespace wire {

/// The payload is JSON, with the `command` and its `variables`.
struct Start {
  static constexpr Kind kKind{Channel::worker, 0};
  ProcessNumber process;
};

/// Closes a process's socket, and kills it if it has not ended after `grace`.
struct Stop {
  static constexpr Kind kKind{Channel::worker, 1};
  ProcessNumber process;
  Seconds grace;
};

/// The payload is frames for the process.
struct Input {
  static constexpr Kind kKind{Channel::worker, 2};
  ProcessNumber process;
};

struct Discard {
  static constexpr Kind kKind{Channel::worker, 3};
  Extent extent;
};

/// Has a host fetch a value from another. Answered with Copied.
template <Channel To>
struct Copy {
  static constexpr Kind kKind{To, 4};
  Id object;
  int host;
  int source_rank;
  Extent from, to;
};

struct Dismiss {
  static constexpr Kind kKind{Channel::worker, 5};
};

/// The payload is what the process wrote next, which need not be whole frames.
struct Output {
  static constexpr Kind kKind{Channel::coordinator, 0};
  ProcessNumber process;
};

/// It follows all of the process's output.
struct Ended {
  static constexpr Kind kKind{Channel::coordinator, 1};
  ProcessNumber process;
  int status;  ///< As ChildEnded's.
};

struct Copied {
  static constexpr Kind kKind{Channel::coordinator, 2};
  Id object;
  int host;
};

}  // namespace wire
}  // namespace drover::tasks
