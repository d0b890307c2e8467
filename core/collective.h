#pragma once

#include <cstddef>

#include "drover/core/device_array.h"
#include "drover/core/range.h"

namespace drover {

/// The part of a flat vector that one member of a group answers for.
inline Range part_of_member(std::size_t size, int members, int member) {
  return even_part(size, members, member, 64);
}

/// Exchanges within a group of workers. All members make the same calls in the same order.
///
/// An exchange starts after the arithmetic called so far, and runs beside what is called next. Its
/// values are in place on the device, and belong to it until `finish`. It may use their host twin
/// too, which must lie in the rank's window. All members end with the same bits.
class Collective : Immovable {
 public:
  virtual ~Collective() = default;

  /// Replaces a range by its sum over the members.
  virtual void start_sum(const Mirror<float>& values, Range range) = 0;
  /// Gives every member each one's own part.
  virtual void start_gather(const Mirror<float>& values) = 0;
  /// Arithmetic called from now on sees the results.
  virtual void finish() = 0;

  /// Leaves the group in order. It may wait for the other members to do the same, so call it from
  /// the task that made the exchanges, while the rank still serves. The destructor never waits
  /// long.
  virtual void close() {}
};

}  // namespace drover
