#pragma once

#include <cstddef>
#include <cstdint>

namespace drover {

/// What a client is judged by. The halves alone show what each contributes.
enum class Criterion : std::uint8_t {
  both,
  speed,    ///< All utilities count as equal, and so the pacer stands still.
  utility,  ///< No duration is penalised.
};

/// The names and defaults are FedScale's, which assume thousands of clients. Start from
/// `oort_defaults` instead.
struct OortOptions {
  Criterion criterion = Criterion::both;

  double exploration_factor = 0.9;  ///< The share of a round that goes to unexplored clients,
  double exploration_decay = 0.98;  ///< multiplied by this before every round,
  double exploration_min = 0.3;     ///< down to this.
  /// Where that share is less than one client, it becomes the chance of exploring one. Otherwise a
  /// job that fills one slot at a time would never explore.
  bool explore_by_chance = false;
  double sample_window =
      5;  ///< Each client explored is drawn from this many of the most promising.

  double round_threshold = 30;   ///< The percentile of durations above which the penalty begins.
  double round_penalty = 2;      ///< The penalty's exponent.
  std::int64_t pacer_step = 20;  ///< Rounds between the pacer's decisions.
  double pacer_delta = 5;        ///< How far each moves the percentile; 0 holds it still.

  /// For a job that selects again before the last choice has reported: the pacer then takes the
  /// mean utility of all whose last turn was within its step.
  bool pace_by_reports = false;

  double clip_bound = 0.9;     ///< The quantile at which utilities are clipped.
  double cut_off_util = 0.05;  ///< The pool has all within this factor of the first runner-up,
  double pool_factor = 10;     ///< and more than this many for each client exploited.

  std::int64_t blacklist_rounds = -1;  ///< A client with more reports is left out; -1 is off.
  double blacklist_max_len = 0.3;      ///< The largest share of all clients that is left out.
  std::int64_t max_idle = 0;  ///< A client unheard for this many rounds goes first; 0 is off.

  /// Throws an InputError that names the first knob out of its range.
  void check() const;
};

/// Whether the clients' data come from one distribution.
enum class Shards : std::uint8_t { alike, skewed };

/// The settings that suit a pool of this size.
OortOptions oort_defaults(std::size_t clients, Shards shards);

}  // namespace drover
