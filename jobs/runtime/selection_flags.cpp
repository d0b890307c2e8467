#include "drover/jobs/runtime/selection_flags.h"

#include <limits>

namespace drover {
namespace {

void set_partition(SelectionConfig& c, V v) {
  Partition& partition = c.selection.partition;
  if (const std::optional<Value> concentration = v.after("dirichlet:")) {
    partition.kind = Partition::Kind::dirichlet;
    partition.concentration = concentration->positive();
    if (partition.concentration < 1e-6 || partition.concentration > 1e9)
      v.refuse("dirichlet:A with A from 1e-6 to 1e9");
  } else if (v.is("files")) {
    partition.kind = Partition::Kind::files;
  } else if (!v.is("iid")) {
    v.refuse("iid, files, or dirichlet:A as in dirichlet:0.1");
  }
}

void set_slowdowns(SelectionConfig& c, V v) {
  for (const std::string& item : split(v.text(), ',')) {
    const std::vector<std::string> what_and_when = split(item, '@');
    const std::vector<std::string> what = split(what_and_when[0], ':');
    const std::vector<std::string> when =
        split(what_and_when.size() == 2 ? what_and_when[1] : "-", '-');
    const auto seconds = [](const std::string& text, Seconds absent) {
      return text.empty() ? absent : parse_real(text).value_or(-1);
    };
    const std::int64_t worker = parse_integer(what.front()).value_or(-1);
    const Slowdown spell{static_cast<int>(worker), parse_real(what.back()).value_or(0),
                         seconds(when.front(), 0),
                         seconds(when.size() == 2 ? when[1] : "", kNever)};
    if (what_and_when.size() > 2 || what.size() != 2 || when.size() > 2 || worker < 0 ||
        worker > std::numeric_limits<int>::max() || !(spell.factor >= 1 && spell.factor <= 1e6) ||
        !(spell.from >= 0 && spell.until > spell.from)) {
      v.refuse(
          "WORKER:FACTOR, with a factor from 1 and perhaps @FROM-UNTIL in seconds, as in "
          "0:8,3:4@10-60");
    }
    c.slowdowns.push_back(spell);
  }
}

template <class Field, class Given>
void turn(SelectionConfig& c, Field OortOptions::*knob, Given value) {
  c.selection.knobs.emplace_back([=](OortOptions& options) { options.*knob = value; });
}

const Registry<Criterion>& criteria() {
  static const Registry<Criterion> registry(
      "criterion",
      {{"both", Criterion::both}, {"speed", Criterion::speed}, {"utility", Criterion::utility}});
  return registry;
}

}  // namespace

FlagGroupOf<SelectionConfig> selection_flags() {
  return {
      "Who trains",
      {{"select", "NAME", "auto",
        format_list(selectors().names()) +
            "; auto is oort with --participants or --clients, and otherwise all",
        [](SelectionConfig& c, V v) {
          v.choice(selectors());
          c.selection.selector = v.text();
        }},
       {"participants", "K", "auto",
        "Who count in a round, or train at once; auto is half of them, and at most 50 clients",
        [](SelectionConfig& c, V v) { c.selection.participants = v.integer(1); }},
       {"overcommit", "X", "auto",
        "Under bsp, choose X times as many, and cancel the late: 1.3, or 1.1 for oort among up to "
        "64 workers",
        [](SelectionConfig& c, V v) { c.selection.overcommit = v.at_least(1); }},
       {"partition", "HOW", "iid",
        "How rows are divided: iid; dirichlet:A, in which a smaller A skews the classes more; or "
        "files, one of a glob for each",
        set_partition},
       {"clients", "N", "",
        "Divide the rows among N logical clients, which take turns on the workers and on a virtual "
        "clock",
        [](SelectionConfig& c, V v) { c.selection.partition.clients = v.integer(1, 10'000'000); }},
       {"client-profiles", "PATH", "",
        "A CSV file of their ms_per_sample and bandwidth, in bytes a second; otherwise those are "
        "drawn",
        [](SelectionConfig& c, V v) { c.selection.profiles = v.text(); }},
       {"slowdown", "W:F,...", "",
        "For experiments, worker W sleeps F - 1 times each step's CPU time; W:F@10-60 does so "
        "between those seconds",
        set_slowdowns, OnResume::forgotten}}};
}

FlagGroupOf<SelectionConfig> oort_flags() {
  using O = OortOptions;
  return {
      "Oort (where two defaults are given, the second is for a pool of over 64)",
      {{"oort-criterion", "NAME", "auto", "Judge by both, or by speed or utility alone: both",
        [](SelectionConfig& c, V v) { turn(c, &O::criterion, v.choice(criteria())); }},
       {"oort-exploration-factor", "X", "auto",
        "The share of a round for those not yet tried, at first: 0.9",
        [](SelectionConfig& c, V v) { turn(c, &O::exploration_factor, v.fraction()); }},
       {"oort-exploration-decay", "X", "auto", "Its factor for each round: 0.98 or 0.9",
        [](SelectionConfig& c, V v) { turn(c, &O::exploration_decay, v.fraction()); }},
       {"oort-exploration-min", "X", "auto", "Its floor: 0.3 or 0.1",
        [](SelectionConfig& c, V v) { turn(c, &O::exploration_min, v.fraction()); }},
       {"oort-explore-by-chance", "on|off", "auto",
        "A share of less than one participant is a chance of one: on",
        [](SelectionConfig& c, V v) { turn(c, &O::explore_by_chance, v.boolean()); }},
       {"oort-sample-window", "X", "auto",
        "Each one tried is drawn from this many of the most promising: 5 or 2",
        [](SelectionConfig& c, V v) { turn(c, &O::sample_window, v.at_least(1)); }},
       {"oort-round-threshold", "X", "auto",
        "The percentile of durations above which they are penalised, at first: 30 or 20",
        [](SelectionConfig& c, V v) { turn(c, &O::round_threshold, v.non_negative()); }},
       {"oort-round-penalty", "X", "auto",
        "The penalty's exponent: 2, or 6 among up to 64 with like shards",
        [](SelectionConfig& c, V v) { turn(c, &O::round_penalty, v.non_negative()); }},
       {"oort-pacer-step", "N", "auto",
        "Rounds between changes of that percentile: 20, times K without bsp",
        [](SelectionConfig& c, V v) { turn(c, &O::pacer_step, v.integer(1)); }},
       {"oort-pacer-delta", "X", "auto", "The size of a change: 5, or 0 with --partition iid",
        [](SelectionConfig& c, V v) { turn(c, &O::pacer_delta, v.non_negative()); }},
       {"oort-clip-bound", "X", "auto", "The quantile at which utilities are clipped: 0.9",
        [](SelectionConfig& c, V v) { turn(c, &O::clip_bound, v.fraction()); }},
       {"oort-cut-off-util", "X", "auto",
        "Draw from all whose scores are within this factor of the first runner-up's: 0.95 or 0.7",
        [](SelectionConfig& c, V v) { turn(c, &O::cut_off_util, v.fraction()); }},
       {"oort-pool-factor", "X", "auto", "And from more than this many for each place: 1 or 5",
        [](SelectionConfig& c, V v) { turn(c, &O::pool_factor, v.at_least(1)); }},
       {"oort-blacklist-rounds", "N", "auto",
        "Leave out those chosen more often than this: -1, for never",
        [](SelectionConfig& c, V v) { turn(c, &O::blacklist_rounds, v.integer(-1)); }},
       {"oort-blacklist-max-len", "X", "auto", "The largest share that is left out: 0.3",
        [](SelectionConfig& c, V v) { turn(c, &O::blacklist_max_len, v.fraction()); }},
       {"oort-max-idle", "N", "auto",
        "Choose whoever is unheard for this many rounds: 50, times K without bsp; or 0, for never",
        [](SelectionConfig& c, V v) { turn(c, &O::max_idle, v.integer(0)); }}}};
}

}  // namespace drover
