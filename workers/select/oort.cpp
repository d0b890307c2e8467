#include "drover/workers/select/oort.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>
#include <utility>

#include "drover/workers/select/draw.h"

namespace drover {
namespace {

constexpr double kTiny = 1e-4;  // FedScale's guard against dividing by zero.
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// floor(value), but no more than `most`.
std::size_t floor_up_to(double value, std::size_t most) {
  return static_cast<std::size_t>(std::min(value, static_cast<double>(most)));
}

/// The value at floor(position) in rising order, or else the largest.
double quantile(std::vector<double>& values, double position) {
  return sorted_at(values, floor_up_to(position, values.size() - 1));
}

void remove_all(std::vector<ClientId>& clients, std::span<const ClientId> unwanted) {
  const std::unordered_set<ClientId> lookup(unwanted.begin(), unwanted.end());
  std::erase_if(clients, [&](ClientId client) { return lookup.contains(client); });
}

}  // namespace

OortSelector::OortSelector(std::span<const ClientPrior> clients, std::uint64_t seed,
                           const OortOptions& options)
    : Selector(clients, seed),
      options_(options),
      pacer_{.threshold = options.round_threshold},
      exploration_(options.exploration_factor) {
  options_.check();
}

std::vector<ClientId> OortSelector::choose(std::vector<ClientId> available, std::size_t count,
                                           Random& random) {
  apply_blacklist(available, count);
  advance_pacer();
  trace_.preferred_duration = preferred_duration();
  trace_.scale = utility_scale(available);
  score(available);
  split(count, random);
  exploited_ = exploit(random);
  std::vector<ClientId> chosen = explore(random);
  chosen.insert(chosen.begin(), exploited_.begin(), exploited_.end());
  put_overdue_first(available, chosen);
  return chosen;
}

void OortSelector::apply_blacklist(std::vector<ClientId>& available, std::size_t count) {
  if (options_.blacklist_rounds < 0) return;
  const std::span<const ClientRecord> all = records();
  std::vector<WeightedClient> overused;
  for (ClientId client = 0; client < std::ssize(all); ++client) {
    const std::int64_t reports = all[client].reports;
    if (reports > options_.blacklist_rounds) {
      overused.push_back({client, static_cast<double>(reports)});
    }
  }
  const double cap = options_.blacklist_max_len * static_cast<double>(all.size());
  std::vector<bool> eligible(all.size());
  for (const ClientId client : available) eligible[client] = true;
  // The most used go first, so once no more can be spared it is the least used that stay.
  std::size_t spare = available.size() - count;
  trace_.blacklist.clear();
  for (const ClientId client : best_of(std::move(overused), floor_up_to(cap, all.size()))) {
    if (eligible[client]) {
      if (spare == 0) continue;
      --spare;
      eligible[client] = false;
    }
    trace_.blacklist.push_back(client);
  }
  std::erase_if(available, [&](ClientId client) { return !eligible[client]; });
}

void OortSelector::advance_pacer() {
  double total = 0;
  double heard = 0;
  if (options_.pace_by_reports) {
    for (const ClientRecord& record : records()) {
      if (!record.explored() || record.stamp + options_.pacer_step < round()) continue;
      total += record.utility;
      ++heard;
    }
  } else {
    for (const ClientId client : exploited_) {
      const ClientRecord& record = records()[client];
      if (record.awaited) continue;
      total += record.utility;
      ++heard;
    }
  }
  trace_.pacer_entry = total / (heard + kTiny);
  if (options_.criterion != Criterion::speed) pacer_.advance(round(), trace_.pacer_entry, options_);
}

Seconds OortSelector::preferred_duration() {
  if (options_.criterion == Criterion::utility || pacer_.threshold >= 100 || records().empty()) {
    return kNever;
  }
  scratch_.resize(records().size());
  std::ranges::transform(records(), scratch_.begin(), &ClientRecord::duration);
  std::erase(scratch_, 0);  // Those that have no estimate, and may never be chosen.
  if (scratch_.empty()) return kNever;
  return quantile(scratch_, static_cast<double>(scratch_.size()) * pacer_.threshold / 100);
}

UtilityScale OortSelector::utility_scale(std::span<const ClientId> eligible) {
  double least = kUnbounded;
  double most = 0;
  scratch_.clear();
  for (const ClientId client : eligible) {
    const double utility = utility_of(records()[client]);
    if (utility == 0) continue;
    scratch_.push_back(utility);
    least = std::min(least, utility);
    most = std::max(most, utility);
  }
  if (scratch_.empty()) return {};
  const double low = 0.999 * least;
  return {.clip = quantile(scratch_, static_cast<double>(scratch_.size()) * options_.clip_bound),
          .low = low,
          .range = std::max(most - low, kTiny)};
}

void OortSelector::score(std::span<const ClientId> eligible) {
  const UtilityScale scale = trace_.scale;
  const double uncertainty = 0.1 * std::log(static_cast<double>(round()));
  trace_.explored.clear();
  trace_.unexplored.clear();
  trace_.explored.reserve(eligible.size());
  trace_.unexplored.reserve(eligible.size());
  for (const ClientId client : eligible) {
    const ClientRecord& record = records()[client];
    const double utility = utility_of(record);
    if (record.explored()) {
      const double worth = std::max(0.0, (std::min(utility, scale.clip) - scale.low) / scale.range);
      const double bonus =
          std::sqrt(uncertainty / std::max(1.0, static_cast<double>(record.stamp)));
      trace_.explored.push_back({client, (worth + bonus) * penalty(record.duration)});
    } else {
      trace_.unexplored.push_back({client, utility * penalty(record.duration)});
    }
  }
}

void OortSelector::split(std::size_t count, Random& random) {
  exploration_ = std::max(exploration_ * options_.exploration_decay, options_.exploration_min);
  const double share = static_cast<double>(count) * exploration_;
  std::size_t quota = floor_up_to(share, count);
  if (quota == 0 && options_.explore_by_chance && random.uniform() < share) quota = 1;
  const std::size_t exploitable = std::min(count - quota, trace_.explored.size());
  trace_.exploration = exploration_;
  trace_.explore_count = std::min(count - exploitable, trace_.unexplored.size());
  trace_.exploit_count = count - trace_.explore_count;
}

std::vector<ClientId> OortSelector::exploit(Random& random) {
  const std::span<WeightedClient> scored = trace_.explored;
  const std::size_t count = trace_.exploit_count;
  trace_.exploit_pool = 0;
  if (count == 0) return {};
  const double wanted = options_.pool_factor * static_cast<double>(count) + 1;
  const std::span<WeightedClient> best = gather_best(scored, floor_up_to(wanted, scored.size()));
  const double cut = options_.cut_off_util * gather_best(best, count + 1).back().weight;
  const auto end = std::partition(scored.begin() + std::ssize(best), scored.end(),
                                  [&](const WeightedClient& entry) { return entry.weight >= cut; });
  trace_.exploit_pool = end - scored.begin();
  return draw_by_weight(scored.first(trace_.exploit_pool), count, random);
}

std::vector<ClientId> OortSelector::explore(Random& random) {
  const double window = options_.sample_window * static_cast<double>(trace_.explore_count);
  trace_.explore_pool = floor_up_to(window, trace_.unexplored.size());
  return draw_by_weight(gather_best(trace_.unexplored, trace_.explore_pool), trace_.explore_count,
                        random);
}

void OortSelector::put_overdue_first(std::span<const ClientId> eligible,
                                     std::vector<ClientId>& chosen) {
  if (options_.max_idle == 0) return;
  std::vector<WeightedClient> idle;
  for (const ClientId client : eligible) {
    const std::int64_t rounds = round() - records()[client].stamp;
    if (rounds >= options_.max_idle) idle.push_back({client, static_cast<double>(rounds)});
  }
  const std::size_t count = chosen.size();
  const std::vector<ClientId> overdue = best_of(std::move(idle), count);
  remove_all(chosen, overdue);
  chosen.insert(chosen.begin(), overdue.begin(), overdue.end());
  remove_all(exploited_, std::span(chosen).subspan(count));
  chosen.resize(count);
}

double OortSelector::utility_of(const ClientRecord& record) const {
  return options_.criterion == Criterion::speed ? 1 : record.utility;
}

double OortSelector::penalty(Seconds duration) const {
  const Seconds preferred = trace_.preferred_duration;
  const double ratio = duration > preferred ? preferred / std::max(duration, kTiny) : 1;
  // The usual exponent is spared a call that would dominate a large pool's scoring.
  return options_.round_penalty == 2 ? ratio * ratio : std::pow(ratio, options_.round_penalty);
}

void OortSelector::save_policy(SelectorState& state) const {
  state["exploration"] = {exploration_};
  state["round_threshold"] = {pacer_.threshold};
  state["pacer_windows"] = {pacer_.current, pacer_.previous};
  state["exploited"].assign(exploited_.begin(), exploited_.end());
}

void OortSelector::restore_policy(const SelectorState& state) {
  const double last_client = static_cast<double>(records().size()) - 1;
  const double exploration = read_column(state, "exploration", {.most = 1})[0];
  const double threshold = read_column(state, "round_threshold", {.most = 100})[0];
  const auto windows = read_column(state, "pacer_windows", {.size = 2, .most = kUnbounded});
  const auto exploited =
      read_column(state, "exploited", {.size = std::nullopt, .most = last_client, .whole = true});
  exploration_ = exploration;
  pacer_ = {.threshold = threshold, .current = windows[0], .previous = windows[1]};
  exploited_.assign(exploited.begin(), exploited.end());
  trace_ = {};
}

}  // namespace drover
