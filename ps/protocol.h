#pragma once

#include <cstdint>

#include "drover/optim/schedule.h"
#include "drover/ps/message.h"

/// What clients, servers and the coordinator say to one another about the model.
///
/// A worker's *clock* counts its pushes in this launch. A shard's *version* counts the updates
/// applied to it.
namespace drover::wire {

/// What a shard needs to answer a request.
struct ReturnAddress {
  std::uint64_t ticket;
  std::int64_t clock;  ///< The clock that the consistency gate is to assume.
  Slot weights;        ///< Where the shard's weights go. Without it, the reply is never held back.
  std::uint64_t offset;  ///< Of the first of those weights, within the shard.
};

/// The payload is this shard's slice of a mean gradient. The rest is the commit, and is the same
/// for every shard, so that all of them clip it alike, or reject it alike. The members of a group
/// each send their own part of the slice, which may be empty, with the group's commit.
struct Push {
  static constexpr Kind kKind{Channel::server, 0};
  std::int64_t worker;
  std::int64_t samples;  ///< With 0, the push only advances the worker's clock.
  double squared_norm;   ///< Of the whole gradient.
  std::int64_t version;  ///< Of the weights that the gradient was taken at.
  ReturnAddress reply;   ///< Its clock is the worker's with this push counted.
};

struct Pull {
  static constexpr Kind kKind{Channel::server, 1};
  ReturnAddress reply;
};

/// Between shards, when a synchronous round is clipped. The payload is an ExactSum.
struct PartialNorm {
  static constexpr Kind kKind{Channel::server, 2};
  std::int64_t shard;
};

/// The payload is the shard's weights, then each of the optimizer's arrays. Answered with Loaded.
struct Load {
  static constexpr Kind kKind{Channel::server, 3};
  Progress progress;
};

/// Answered with Saved.
struct Save {
  static constexpr Kind kKind{Channel::server, 4};
};

struct Reply {
  static constexpr Kind kKind{Channel::client, 0};
  std::uint64_t ticket;
  std::int64_t shard;
  std::int64_t version;
  std::int64_t staleness;  ///< Updates applied between the push's version and the push.
};

struct Loaded {
  static constexpr Kind kKind{Channel::coordinator, 0};
  std::int64_t shard;
};

/// The payload is as for Load.
struct Saved {
  static constexpr Kind kKind{Channel::coordinator, 1};
  std::int64_t shard;
  Progress progress;
};

}  // namespace drover::wire
