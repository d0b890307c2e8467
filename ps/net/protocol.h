#pragma once

#include <cstdint>

#include "drover/core/range.h"
#include "drover/optim/exact_sum.h"
#include "drover/optim/local_step_control.h"
#include "drover/optim/norms.h"
#include "drover/optim/schedule.h"
#include "drover/ps/net/message.h"

/// What clients, servers and the coordinator say to one another about the model.
///
/// A worker's *clock* counts its pushes in this launch. A shard's *version* counts the updates
/// applied to it.
namespace drover::wire {

enum class Read : std::uint8_t {
  nothing,
  to_train,  ///< Once the consistency mode allows it, and looking ahead if the shard does.
  as_is,     ///< At once, and exactly what a checkpoint would hold.
};

/// What a shard needs to answer a request.
struct ReturnAddress {
  std::uint64_t ticket;
  std::int64_t clock;  ///< The clock that the consistency gate is to assume.
  Read read;
  Slot weights;          ///< Where a dense shard's weights go,
  std::uint64_t offset;  ///< and the first of them, within the shard.
};

/// The payload is this shard's slice of a mean gradient. The rest is the commit, and is the same
/// for every shard, so that all of them clip it alike, or reject it alike. The members of a group
/// each send their own part of the slice, which may be empty, with the group's commit. A table's
/// slice is some keys, and then a row for each.
struct Push {
  static constexpr Kind kKind{Channel::server, 0};
  std::int64_t worker;
  std::int64_t samples;  ///< With 0, the push only advances the worker's clock.
  double squared_norm;   ///< Of the whole gradient.
  std::int64_t version;  ///< Of the weights that the gradient was taken at.
  ReturnAddress reply;   ///< Its clock is the worker's with this push counted.
  int round_size = 0;    ///< Unless it is 0, the pushes in this one's round.
};

/// Part of a large push, which the shard applies as it arrives, and answers with the same part of
/// its weights if the address asks for them. The Push follows its slices, with no payload.
struct Slice {
  static constexpr Kind kKind{Channel::server, 17};
  Push push;    ///< With this slice's own address.
  Range range;  ///< Within the shard.
};

/// For a table, the payload is the keys.
struct Pull {
  static constexpr Kind kKind{Channel::server, 1};
  std::int64_t worker;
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

/// Asks for the rounds since the last review. Answered with Reviewed.
struct Review {
  static constexpr Kind kKind{Channel::server, 5};
};

struct TableId {
  std::uint32_t number = 0;    ///< Among a script's embeddings.
  Boolean candidates = false;  ///< Not its rows, but the count of each key that has none yet.
};

/// Has a table take a snapshot, for Export to read while steps go on. Answered with Exporting.
struct BeginExport {
  static constexpr Kind kKind{Channel::server, 20};
  TableId table;
  Boolean only_count = false;  ///< Take none, and only tell `rows_in_all`.
};

/// Asks for the snapshot's next rows. Answered with Exported.
struct Export {
  static constexpr Kind kKind{Channel::server, 6};
  std::uint64_t rows;
  TableId table;
};

/// The payload is keys, and then a stored row for each. Answered with Measured.
struct Import {
  static constexpr Kind kKind{Channel::server, 7};
  Progress progress;
  double clock;
  std::uint64_t rows_to_expect;  ///< On this shard, once all have come.
  TableId table;
};

/// Answered with Measured.
struct Measure {
  static constexpr Kind kKind{Channel::server, 8};
  Boolean norms;  ///< They take a pass over the table.
};

/// The payload is the weights of a dense shard that has no optimizer. Answered with Assigned.
struct Assign {
  static constexpr Kind kKind{Channel::server, 9};
  Progress progress;
};

/// A worker is lost: stop waiting for it. The shards first agree on its last push.
struct Drop {
  static constexpr Kind kKind{Channel::server, 10};
  std::int64_t worker;
  std::int64_t clock_owed = 0;  ///< If a round waits for this push of its, an empty one stands in.
};

/// Between shards, after a Drop: the last push that each has received.
struct LastPush {
  static constexpr Kind kKind{Channel::server, 11};
  std::int64_t worker;
  std::int64_t clock;
  std::int64_t samples;
};

/// Apply nothing until Proceed. Answered with Held.
struct Hold {
  static constexpr Kind kKind{Channel::server, 12};
  int participants = 0;  ///< Unless it is 0, the size of the rounds to come.
};

struct Proceed {
  static constexpr Kind kKind{Channel::server, 13};
};

/// Before a push, if they have changed since the worker's last: the payload is its optimizer's
/// ParameterGroups, and then a byte for each tensor, which is 0 if that has no gradient.
struct Tuning {
  static constexpr Kind kKind{Channel::server, 14};
  std::int64_t worker;
  std::size_t groups;
};

/// Some bytes of what a shard or a window holds, for a model that is loaded and saved in pieces.
struct Stretch {
  std::size_t number;  ///< For the answer to repeat.
  Boolean of_counts;   ///< Of a shard's steps by tensor, and not of its image.
  Range bytes;
};

/// Answered with Transferred, whose payload is those bytes.
template <Channel To>
struct Fetch {
  static constexpr Kind kKind{To, 15};
  Stretch stretch;
};

/// The payload is those bytes. Answered with Transferred.
template <Channel To>
struct Put {
  static constexpr Kind kKind{To, 16};
  Stretch stretch;
  Progress progress;
};

struct Transferred {
  static constexpr Kind kKind{Channel::archive, 1};
  std::size_t number;
};

/// The payload is each worker's clock, as far as the shard has applied it.
struct Held {
  static constexpr Kind kKind{Channel::coordinator, 6};
  std::int64_t shard;
  Progress progress;
  Boolean dropping;   ///< A lost worker's last push is still to be agreed on, or applied.
  Boolean finishing;  ///< Some slices of a push have been applied, and it goes on taking the rest.
};

struct Assigned {
  static constexpr Kind kKind{Channel::publisher, 0};
  std::int64_t shard;
};

struct Reply {
  static constexpr Kind kKind{Channel::client, 0};
  std::uint64_t ticket;
  std::int64_t shard;
  Progress progress;       ///< Its steps are the shard's version.
  std::int64_t staleness;  ///< Updates applied between the push's version and the push.
  Slot weights;            ///< The address's. A payload that is not that slot is compressed.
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

/// The payload is a Round for each round.
struct Reviewed {
  static constexpr Kind kKind{Channel::coordinator, 2};
  struct Round {
    RoundSigns signs;  ///< Without the norm,
    ExactSum squares;  ///< which is here, so that it does not depend on the cuts.

    /// Adds another shard's view of the same round.
    Round& operator+=(const Round& other) {
      signs = {signs.moving + other.signs.moving, signs.overshoots + other.signs.overshoots, 0,
               other.signs.spread};
      squares += other.squares;
      return *this;
    }
  };
  std::int64_t shard;
};

/// The payload is as for Import, and then each row's weights as they are now.
struct Exported {
  static constexpr Kind kKind{Channel::archive, 0};
};

/// What a table's snapshot holds.
struct Exporting {
  static constexpr Kind kKind{Channel::archive, 2};
  std::int64_t shard = 0;
  double clock = 1;
  float lr = 0;                  ///< Of the next step.
  Boolean only_changes = false;  ///< Since the last snapshot that was a base.
  std::uint64_t rows = 0;
  std::uint64_t rows_in_all = 0;  ///< With those that have not changed.
  std::uint64_t candidates = 0;
};

struct Measured {
  static constexpr Kind kKind{Channel::coordinator, 4};
  std::int64_t shard;
  Progress progress;
  double clock;
  std::uint64_t rows;
  double bytes;
  Norms norms;
};

/// Sent unasked, once, by a table that has reached its limit of memory. It goes on working.
struct Full {
  static constexpr Kind kKind{Channel::coordinator, 5};
  std::int64_t shard;
  std::uint64_t rows;
  double limit;
};

}  // namespace drover::wire
