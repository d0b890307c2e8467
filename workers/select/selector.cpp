#include "drover/workers/select/selector.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>

#include "drover/core/error.h"

namespace drover {
namespace {

constexpr double kLargestCount = 0x1p53;  // Past it, a double skips whole numbers.

template <class Visit>
void for_each_column(Visit visit) {
  visit("utility", &ClientRecord::utility);
  visit("duration", &ClientRecord::duration);
  visit("reports", &ClientRecord::reports);
  visit("stamp", &ClientRecord::stamp);
  visit("chosen_in", &ClientRecord::chosen_in);
  visit("awaited", &ClientRecord::awaited);
}

void check_figures(ClientId client, double utility, Seconds duration) {
  if (std::isfinite(utility) && utility >= 0 && std::isfinite(duration) && duration >= 0) return;
  throw Error(fmt::format(
      "client {} has a utility of {} and a duration of {} s; both must be finite and not negative",
      client, utility, duration));
}

}  // namespace

Selector::Selector(std::span<const ClientPrior> clients, std::uint64_t seed) : seed_(seed) {
  records_.reserve(clients.size());
  for (const ClientPrior& prior : clients) {
    check_figures(static_cast<ClientId>(records_.size()), prior.utility, prior.duration);
    records_.push_back({.utility = prior.utility, .duration = prior.duration});
  }
}

std::vector<ClientId> Selector::select(std::span<const ClientId> available, std::size_t count) {
  std::vector<char> present(records_.size());
  for (const ClientId client : available) {
    check_known(client);
    present[client] = 1;
  }
  std::vector<ClientId> distinct;
  distinct.reserve(available.size());
  for (ClientId client = 0; client < std::ssize(present); ++client) {
    if (present[client] != 0) distinct.push_back(client);
  }
  return begin_round(std::move(distinct), count);
}

std::vector<ClientId> Selector::select(std::size_t count) {
  std::vector<ClientId> everyone(records_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  return begin_round(std::move(everyone), count);
}

std::vector<ClientId> Selector::begin_round(std::vector<ClientId> available, std::size_t count) {
  Random random(stream_key(seed_, Purpose::selection, 0, ++round_));
  count = std::min(count, available.size());
  std::vector<ClientId> chosen = choose(std::move(available), count, random);
  for (const ClientId client : chosen) {
    records_[client].chosen_in = round_;
    records_[client].awaited = true;
  }
  return chosen;
}

void Selector::observe(std::span<const Feedback> batch) {
  for (const Feedback& feedback : batch) {
    check_known(feedback.client);
    check_figures(feedback.client, feedback.utility, feedback.duration);
    if (feedback.round.value_or(0) < 0) {
      throw Error(fmt::format("client {} reported on round {}", feedback.client, *feedback.round));
    }
  }
  for (const Feedback& feedback : batch) {
    ClientRecord& record = records_[feedback.client];
    record.utility = feedback.utility;
    record.duration = feedback.duration;
    record.stamp = feedback.round.value_or(record.chosen_in);
    record.awaited = false;
    ++record.reports;
  }
}

const ClientRecord& Selector::record(ClientId client) const {
  check_known(client);
  return records_[client];
}

void Selector::check_known(ClientId client) const {
  if (client >= 0 && client < std::ssize(records_)) return;
  throw Error(fmt::format("there is no client {} in a pool of {}", client, records_.size()));
}

SelectorState Selector::state() const {
  SelectorState state{{"round", {static_cast<double>(round_)}}};
  for_each_column([&](const char* name, auto field) {
    std::vector<double>& column = state[name];
    column.reserve(records_.size());
    for (const ClientRecord& record : records_)
      column.push_back(static_cast<double>(record.*field));
  });
  save_policy(state);
  return state;
}

void Selector::restore(const SelectorState& state) {
  const double round = read_column(state, "round", {.most = kLargestCount, .whole = true})[0];
  std::vector<ClientRecord> records(records_.size());
  for_each_column([&]<class Field>(const char* name, Field ClientRecord::*field) {
    ColumnRule rule{.size = records.size(), .whole = std::is_integral_v<Field>};
    if (rule.whole) rule.most = kLargestCount;
    const std::span<const double> column = read_column(state, name, rule);
    for (std::size_t i = 0; i < records.size(); ++i) {
      records[i].*field = static_cast<Field>(column[i]);
    }
  });
  restore_policy(state);
  records_ = std::move(records);
  round_ = static_cast<std::int64_t>(round);
}

}  // namespace drover
