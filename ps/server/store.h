#pragma once

#include <span>

#include "drover/core/immovable.h"
#include "drover/optim/exact_sum.h"
#include "drover/ps/net/protocol.h"

namespace drover {

/// What a server holds, and how pushes change it. The Server decides when.
class Store : Immovable {
 public:
  /// One push within an update.
  struct Term {
    const wire::Push& push;
    const Payload& gradient;
    float share;
  };

  virtual ~Store() = default;

  virtual Progress progress() const = 0;

  /// Makes the next update's gradient, adding in order. The payloads last until it is applied.
  virtual void combine(std::span<const Term> terms) = 0;
  /// Of this shard's part of that gradient.
  virtual ExactSum squares() const = 0;
  virtual void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) = 0;

  /// In place of those three, for a store that takes a push in slices: each of them, and then the
  /// step that they made together.
  virtual void apply_slice(const wire::Slice& /*slice*/, const Payload& /*gradient*/) {
    throw Error("a server was sent a slice of a push, which it cannot apply");
  }
  virtual void count_step(const wire::Push& /*push*/) {}

  /// `staleness` is what the reader's pushes have had of late.
  virtual Payload read(const wire::ReturnAddress& address, const Payload& request,
                       double staleness) = 0;

  /// Takes what the coordinator asks.
  virtual void obey(const Message& message) = 0;
};

}  // namespace drover
