#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/core/immovable.h"
#include "drover/workers/data/batch_schedule.h"
#include "drover/workers/nn/assessment.h"
#include "drover/workers/orders.h"

namespace drover {

/// What a worker does with its rows and the model. For each grant, the calls are:
///
///   begin, then (prepare, start_early, await, compute, push) for each work item, then await.
///
/// A turn leaves out `start_early`.
class Trainer : Immovable {
 public:
  virtual ~Trainer() = default;

  /// Asks for the weights.
  virtual void begin() = 0;
  /// Does what needs no weights, while they are on their way.
  virtual void prepare(const WorkItem& work_item) = 0;
  /// Does what it can with the first weights that come. Returns how long it waited for them.
  virtual Seconds start_early(const WorkItem& /*work_item*/) { return 0; }
  /// Waits for what is in flight, and returns the last push's staleness.
  virtual std::int64_t await() = 0;
  /// Calls `go_on` after each batch, and stops short if it says no; only `discard` may then follow.
  virtual void compute(const WorkItem& work_item, const std::function<bool()>& go_on) = 0;
  /// With `more`, also asks for the weights of the next work item.
  virtual void push(bool more) = 0;
  /// Instead of a push.
  virtual void discard() = 0;

  /// Of the rows trained on since the last call. It waits for the device.
  virtual Score take_score() = 0;
  /// Set once an update was refused because another worker's gradient was not finite; that worker
  /// is about to say so. Throws if the gradient was this worker's. It waits for the device.
  virtual std::optional<Error> fault() = 0;
  /// Since the last call.
  virtual Traffic take_traffic() = 0;
  /// As wire::SaveOwnArray numbers them. A table's trainer has none.
  virtual std::vector<float> own_array(std::size_t /*array*/) { return {}; }
  virtual void load_own_array(std::size_t /*array*/, const Payload& /*values*/) {}
  /// As wire::MeasureBuffers asks. It returns the rows that it used. A table has no buffers.
  virtual std::size_t measure_buffers(std::size_t /*rows*/, std::vector<float>& /*mean*/) {
    return 0;
  }
  virtual void load_buffers(const Payload& /*values*/) {}
  /// Scores rows at the weights as they are, and gives the sums of an Assessment of those held out.
  virtual wire::Evaluation evaluate(wire::Evaluate::Rows rows, std::vector<double>& sums) = 0;
};

}  // namespace drover
