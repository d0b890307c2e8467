#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "drover/core/random.h"
#include "drover/workers/select/client.h"
#include "drover/workers/select/state.h"

namespace drover {

/// How long a selector is content to wait. The defaults are those of one that ignores speed.
struct Pace {
  double round_threshold = 100;         ///< A percentile of all clients' durations,
  Seconds preferred_duration = kNever;  ///< and the duration found there.
};

/// Chooses the clients that train in the next round. Knows nothing of MPI, and is not thread-safe.
///
/// This class keeps the records and checks what comes in; a policy need only supply `choose`.
/// A client's id is its position among the priors. A call that throws changes nothing.
class Selector {
 public:
  Selector(std::span<const ClientPrior> clients, std::uint64_t seed);
  virtual ~Selector() = default;

  /// Begins a round, and returns min(count, available) distinct members of `available`, whose
  /// order and repeats do not matter. Only the selector `all` returns more.
  std::vector<ClientId> select(std::span<const ClientId> available, std::size_t count);
  /// The same, with everyone available.
  std::vector<ClientId> select(std::size_t count);

  /// Throws an Error for an unknown client, or for a figure that is negative or not finite.
  void observe(const Feedback& feedback) { observe(std::span(&feedback, 1)); }
  void observe(std::span<const Feedback> batch);

  /// Selections so far, which is also the number of the latest.
  std::int64_t round() const { return round_; }
  /// By client.
  std::span<const ClientRecord> records() const { return records_; }
  /// Throws an Error for an unknown client.
  const ClientRecord& record(ClientId client) const;
  /// As of the latest selection since construction or `restore`.
  virtual Pace pace() const { return {}; }

  /// A selector with the same seed and options that restores this goes on to the same choices.
  SelectorState state() const;
  void restore(const SelectorState& state);

 private:
  /// `available` is distinct and rising, and holds at least `count`. `random` is this round's own.
  virtual std::vector<ClientId> choose(std::vector<ClientId> available, std::size_t count,
                                       Random& random) = 0;
  /// For what a policy remembers beside the records.
  virtual void save_policy(SelectorState& /*state*/) const {}
  virtual void restore_policy(const SelectorState& /*state*/) {}

  std::vector<ClientId> begin_round(std::vector<ClientId> available, std::size_t count);
  void check_known(ClientId client) const;

  std::vector<ClientRecord> records_;
  std::uint64_t seed_;
  std::int64_t round_ = 0;
};

}  // namespace drover
