#pragma once

#include <cstdint>

namespace drover {

/// Names a process for good: its number alone may be reused, or mean another in a container.
struct ProcessId {
  std::uint64_t realm = 0;  ///< Stands for this boot of this host, and the namespace of the number.
  std::int64_t number = 0;
  std::int64_t started = 0;

  static ProcessId own();

  /// Whether this process can tell if that one runs.
  bool is_visible() const;
  /// One that is stopped counts, and a zombie does not.
  bool is_running() const;
  void kill() const;
};

}  // namespace drover
