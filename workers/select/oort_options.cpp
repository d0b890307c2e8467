#include "drover/workers/select/oort_options.h"

#include "drover/workers/select/bounds.h"
#include "drover/workers/select/client.h"

namespace drover {

void OortOptions::check() const {
  require_within("exploration_factor", exploration_factor, 0, 1);
  require_within("exploration_decay", exploration_decay, 0, 1);
  require_within("exploration_min", exploration_min, 0, 1);
  require_at_least("sample_window", sample_window, 1);
  require_within("round_threshold", round_threshold, 0, 100);
  require_at_least("round_penalty", round_penalty, 0);
  require_at_least("pacer_step", static_cast<double>(pacer_step), 1);
  require_within("pacer_delta", pacer_delta, 0, 100);
  require_within("clip_bound", clip_bound, 0, 1);
  require_within("cut_off_util", cut_off_util, 0, 1);
  require_at_least("pool_factor", pool_factor, 1);
  require_at_least("blacklist_rounds", static_cast<double>(blacklist_rounds), -1);
  require_within("blacklist_max_len", blacklist_max_len, 0, 1);
  require_at_least("max_idle", static_cast<double>(max_idle), 0);
}

OortOptions oort_defaults(std::size_t clients, Shards shards) {
  OortOptions options{.explore_by_chance = true};
  if (clients <= kSmallPool) {
    // Ten candidates for each place would be everyone, stragglers included.
    options.pool_factor = 1;
    options.cut_off_util = 0.95;
    // Exploration is soon over, and nothing else would notice that a straggler has recovered.
    options.max_idle = 50;
    // The utilities of like shards differ only by chance, yet they are scaled to span 0 to 1.
    if (shards == Shards::alike) options.round_penalty = 6;
  } else {
    // A round lasts as long as nearly its slowest member, so the published settings, which explore
    // and draw widely, give up half of the gain in speed for no gain in accuracy.
    options.exploration_decay = 0.9;
    options.exploration_min = 0.1;
    options.sample_window = 2;
    options.round_threshold = 20;
    options.pool_factor = 5;
    options.cut_off_util = 0.7;
  }
  // Slow clients have nothing new to teach, yet flat utility would make the pacer wait for them.
  if (shards == Shards::alike) options.pacer_delta = 0;
  return options;
}

}  // namespace drover
