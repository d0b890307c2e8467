#pragma once

#include <cstdint>

#include "drover/core/clock.h"
#include "drover/optim/norms.h"
#include "drover/ps/client/requests.h"
#include "drover/workers/data/batch_schedule.h"
#include "drover/workers/nn/score.h"

/// What the coordinator, on rank 0, and the workers say to one another.
namespace drover::wire {

/// Lets a worker go on until it has made this many pushes. It makes none without leave.
struct Grant {
  static constexpr Kind kKind{Channel::worker, 0};
  std::int64_t pushes;
  std::size_t rows_cut = 0;  ///< From the last of them, to end an asynchronous run on its budget.
  std::int64_t local_steps = 1;  ///< Batches behind each. It changes only while the worker is idle.
};

/// Has an idle worker score its rows at the servers' weights. Answered with Evaluation.
struct Evaluate {
  static constexpr Kind kKind{Channel::worker, 1};
  enum class Rows : std::uint8_t { one_batch, test, all, validation };
  Rows rows;  ///< The one batch is of training rows. An interrupt cuts the others short.
};

struct Dismiss {
  static constexpr Kind kKind{Channel::worker, 2};
};

/// Asks an idle worker for an array of its own: number 0 is what its compression has held back, and
/// the rest are its local optimizer's. Answered with OwnArray.
struct SaveOwnArray {
  static constexpr Kind kKind{Channel::worker, 3};
  std::size_t array;
};

/// The payload is as for OwnArray. Answered with an empty one.
struct LoadOwnArray {
  static constexpr Kind kKind{Channel::worker, 4};
  std::size_t array;
};

/// Has a chosen worker compute one push, and hold it. Answered with Finished, and followed by one
/// Deliver or Discard, which may come before that answer.
struct Turn {
  static constexpr Kind kKind{Channel::worker, 5};
  WorkItem work_item;
  std::int64_t slot = 0;  ///< A logical client's result is added to this slot of PendingUpdates,
  double share = 1;       ///< times this; and one Deliver pushes the slot.
};

/// Answered with Report.
struct Deliver {
  static constexpr Kind kKind{Channel::worker, 6};
  std::int64_t slot = 0;  ///< These three are for PendingUpdates.
  std::int64_t samples = 0;
  std::int64_t version = 0;
};

struct Discard {
  static constexpr Kind kKind{Channel::worker, 7};
};

/// Has an idle worker load its part of lost workers' rows. The payload is the numbers of all that
/// are lost. Answered with TookOver.
struct TakeOver {
  static constexpr Kind kKind{Channel::worker, 8};
};

/// Has an idle worker measure its batch norms' statistics at the servers' weights, on about this
/// many of its training rows. Answered with Buffers, after which it needs LoadBuffers.
struct MeasureBuffers {
  static constexpr Kind kKind{Channel::worker, 9};
  std::size_t rows;
};

/// The payload is the model's buffers. Answered with an empty Buffers.
struct LoadBuffers {
  static constexpr Kind kKind{Channel::worker, 10};
};

/// The payload is the mean of the buffers that its batches gave.
struct Buffers {
  static constexpr Kind kKind{Channel::coordinator, 21};
  std::int64_t worker;
  std::size_t rows = 0;  ///< In those batches.
};

struct TookOver {
  static constexpr Kind kKind{Channel::coordinator, 20};
  std::int64_t worker;
};

struct Finished {
  static constexpr Kind kKind{Channel::coordinator, 19};
  std::int64_t worker;
  std::int64_t client;
  Seconds read_seconds;
  Seconds compute_seconds;
  double share_done = 1;  ///< Less if it was told to discard the turn on the way.
  Score score;

  /// Of the whole turn, had it been finished.
  Seconds duration() const { return read_seconds + compute_seconds / share_done; }
};

/// Sent now and then, and when a worker's grant runs out.
struct Report {
  static constexpr Kind kKind{Channel::coordinator, 16};
  std::int64_t worker;
  /// In this launch; every shard has applied them. The rest is since the last report.
  std::int64_t pushes;
  Score score;
  std::int64_t staleness_sum;
  std::int64_t staleness_max;
  Seconds compute_seconds;
  Seconds wait_seconds;  ///< For the servers, or for its group.
  Traffic traffic;

  /// Counts the turn that a delivery came from.
  void add(const Finished& turn) {
    score += turn.score;
    compute_seconds += turn.compute_seconds;
    wait_seconds += turn.read_seconds;
  }
};

/// The payload is the sums of an Assessment of the test rows.
struct Evaluation {
  static constexpr Kind kKind{Channel::coordinator, 17};
  std::int64_t worker;
  Score train;
  Score test;   ///< Or of the validation rows, if those were asked for.
  Norms norms;  ///< Of the weights, from a worker that holds them all and scores all its rows.
};

/// The payload is floats. A residual covers only the worker's own part of the model.
struct OwnArray {
  static constexpr Kind kKind{Channel::coordinator, 18};
};

}  // namespace drover::wire
