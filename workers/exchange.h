#pragma once

#include <cstdint>
#include <optional>

#include "drover/core/device_span.h"
#include "drover/core/immovable.h"
#include "drover/core/range.h"
#include "drover/ps/client/requests.h"

namespace drover {

/// How a worker's gradient becomes fresh weights: through servers, or on a replica of its own.
/// In a group, the members' gradients are added, so each must be weighted by its share of the rows.
class Exchange : Immovable {
 public:
  /// The first update that was refused because its gradient was not finite. None follows it, and
  /// the weights stay as they were for that gradient.
  struct Rejection {
    std::int64_t step;
    std::int64_t pushes_since;
  };

  virtual ~Exchange() = default;

  virtual ConstFloats weights() const = 0;
  virtual Floats gradient() const = 0;

  /// Of the model, when those weights were read.
  virtual Progress progress() const = 0;

  /// Asks for the weights.
  virtual void pull() = 0;
  /// Once the arithmetic called so far is done, this much of the gradient is final, and may leave.
  virtual void offer(Range bucket) = 0;
  /// `samples` are the whole group's; unless they are 0, all of the gradient has been offered.
  /// With `more`, also asks for the weights.
  virtual void push(std::int64_t samples, bool more) = 0;
  /// Instead of a push: ends what the offers began.
  virtual void discard() {}
  /// Has the next push count as taken from the weights at `version`.
  virtual void backdate(std::int64_t /*version*/) {}
  /// Whether `await_weights` may come before `await`.
  virtual bool streams_weights() const { return false; }
  /// Arithmetic called after it may read the weights as far as an offset.
  virtual void await_weights(std::size_t /*end*/) {}
  /// Waits for the pull or the push, and returns the push's staleness.
  virtual std::int64_t await() = 0;
  /// Gets the weights as they are, whatever the mode and the other members.
  virtual void peek() = 0;

  /// It waits for the device.
  virtual std::optional<Rejection> rejection() = 0;

  /// These two are empty without servers. The second is what compression has held back.
  virtual Traffic take_traffic() { return {}; }
  virtual std::span<float> residual() { return {}; }
};

}  // namespace drover
