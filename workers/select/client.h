#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "drover/core/clock.h"

namespace drover {

/// Whatever is chosen as one: a worker, a group of them, or a logical client.
using ClientId = int;

/// Pools up to this size need other settings than those that Oort's authors chose for thousands.
inline constexpr std::size_t kSmallPool = 64;

/// What is expected of a client that has not been heard from.
struct ClientPrior {
  double utility = 0;
  Seconds duration = 0;
};

/// How a client's turn went. Both figures must be finite and not negative.
struct Feedback {
  ClientId client = 0;
  double utility = 0;
  Seconds duration = 0;  ///< Compute and transfer.
  /// For replaying a log. Left empty, it is the round that last chose the client.
  std::optional<std::int64_t> round;
};

/// The latest that a selector knows of a client.
struct ClientRecord {
  double utility = 0;
  Seconds duration = 0;
  std::int64_t reports = 0;
  std::int64_t stamp = 0;      ///< The round that the last report is about.
  std::int64_t chosen_in = 0;  ///< The last round that chose it.
  bool awaited = false;        ///< Chosen, and not heard from since.

  bool explored() const { return reports > 0; }
};

}  // namespace drover
