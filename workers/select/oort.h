#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "drover/workers/select/oort_options.h"
#include "drover/workers/select/pacer.h"
#include "drover/workers/select/ranking.h"
#include "drover/workers/select/selector.h"

namespace drover {

/// Maps utilities to [0, 1], so that they can be added to the uncertainty bonus.
struct UtilityScale {
  double clip = 0;
  double low = 0;
  double range = 1;
};

/// The working behind one selection. It is not part of the saved state.
struct OortTrace {
  double pacer_entry = 0;  ///< The mean utility reported by those exploited the round before.
  Seconds preferred_duration = kNever;
  double exploration = 0;
  UtilityScale scale;
  std::vector<ClientId> blacklist;         ///< Most used first, without those readmitted.
  std::vector<WeightedClient> explored;    ///< The eligible, with their scores.
  std::vector<WeightedClient> unexplored;  ///< The eligible, with their penalised priors.
  std::size_t exploit_count = 0;           ///< Drawn from the first `exploit_pool` of `explored`.
  std::size_t exploit_pool = 0;
  std::size_t explore_count = 0;  ///< Drawn from the first `explore_pool` of `unexplored`.
  std::size_t explore_pool = 0;
};

/// Oort's training selector (Lai et al., OSDI 2021). In round t, a client that reported utility U
/// and duration D for round L scores
///
///     (scaled U + sqrt(0.1 ln t / L)) * min(1, preferred duration / D)^round_penalty.
///
/// Part of each round is drawn by score from near the top, and the rest from the most promising of
/// the clients not yet heard from. Either part makes up for what the other lacks, and the blacklist
/// yields before a round goes short. A selection takes time linear in the number of clients.
class OortSelector final : public Selector {
 public:
  OortSelector(std::span<const ClientPrior> clients, std::uint64_t seed,
               const OortOptions& options);

  Pace pace() const override { return {pacer_.threshold, trace_.preferred_duration}; }
  const OortTrace& trace() const { return trace_; }

 private:
  std::vector<ClientId> choose(std::vector<ClientId> available, std::size_t count,
                               Random& random) override;
  void save_policy(SelectorState& state) const override;
  void restore_policy(const SelectorState& state) override;

  void apply_blacklist(std::vector<ClientId>& available, std::size_t count);
  void advance_pacer();
  Seconds preferred_duration();
  UtilityScale utility_scale(std::span<const ClientId> eligible);
  void score(std::span<const ClientId> eligible);
  void split(std::size_t count, Random& random);
  std::vector<ClientId> exploit(Random& random);
  std::vector<ClientId> explore(Random& random);
  void put_overdue_first(std::span<const ClientId> eligible, std::vector<ClientId>& chosen);
  double utility_of(const ClientRecord& record) const;
  double penalty(Seconds duration) const;

  OortOptions options_;
  Pacer pacer_;
  double exploration_;
  std::vector<ClientId> exploited_;  // In the latest round.
  OortTrace trace_;
  std::vector<double> scratch_;  // For quantiles. Fresh pages would cost as much as finding one.
};

}  // namespace drover
