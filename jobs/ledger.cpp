#include "drover/jobs/ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drover {

Ledger::Ledger(Sync sync, std::vector<Itinerary> itineraries,
               const std::vector<std::int64_t>& clocks, Progress start, Milestone end,
               Notify notify)
    : sync_(sync),
      itineraries_(std::move(itineraries)),
      granted_(clocks),
      made_(clocks),
      end_(end),
      rows_cut_(clocks.size()),
      turn_(std::ranges::min_element(clocks) - clocks.begin()),
      promised_(start),
      reported_(start),
      notify_(std::move(notify)) {}

void Ledger::grant(int worker, std::int64_t lead, Milestone limit) {
  if (sync_ == Sync::async) {
    grant_alone(worker, lead, limit);
  } else if (3 * (granted_[turn_] - made_[worker]) < 2 * lead) {
    // Waiting until a third is spent makes one round of grants serve all workers' reports.
    grant_in_turn(made_[worker] + lead, limit);
  }
}

void Ledger::grant_alone(int worker, std::int64_t lead, Milestone limit) {
  const Itinerary& itinerary = itineraries_[worker];
  if (itinerary.rows == 0) return;
  // Grants shrink towards the limit, so that the workers reach it together.
  const std::int64_t left =
      std::min(limit.steps - promised_.steps,
               (limit.samples - promised_.samples) / static_cast<std::int64_t>(itinerary.batch));
  const std::int64_t share = std::max<std::int64_t>(1, left / (2 * std::ssize(granted_)));
  const std::int64_t before = granted_[worker];
  const std::int64_t level = std::min(made_[worker] + lead, before + share);
  while (granted_[worker] < level && !limit.reached_by(promised_)) book(worker);
  if (granted_[worker] == before) return;
  rows_cut_[worker] = std::max<std::int64_t>(0, promised_.samples - end_.samples);
  promised_.samples -= rows_cut_[worker];
  notify_(worker, {granted_[worker], rows_cut_[worker]});
}

void Ledger::grant_in_turn(std::int64_t level, Milestone limit) {
  const std::size_t workers = granted_.size();
  const std::size_t first = turn_;
  std::size_t booked = 0;
  // A synchronous round is granted whole.
  while ((sync_ == Sync::bsp && turn_ > 0) ||
         (granted_[turn_] < level && !limit.reached_by(promised_))) {
    book(turn_);
    turn_ = (first + ++booked) % workers;
  }
  for (std::size_t i = 0; i < std::min(booked, workers); ++i) {
    const std::size_t worker = (first + i) % workers;
    notify_(static_cast<int>(worker), {granted_[worker]});
  }
}

void Ledger::book(std::size_t worker) {
  const std::int64_t samples = itineraries_[worker].samples_of(granted_[worker]++);
  promised_.samples += samples;
  promised_.steps += (sync_ == Sync::bsp ? worker == 0 : samples > 0) ? 1 : 0;
  ++outstanding_;
}

std::int64_t Ledger::record(int worker, std::int64_t pushes) {
  if (pushes < made_.at(worker) || pushes > granted_[worker]) {
    throw Error(fmt::format("worker {} reported {} pushes, of {} granted", worker, pushes,
                            granted_[worker]));
  }
  std::int64_t with_rows = 0;
  for (; made_[worker] < pushes; ++made_[worker], --outstanding_, ++pushes_reported_) {
    const std::int64_t samples = itineraries_[worker].samples_of(made_[worker]);
    reported_.samples += samples;
    with_rows += samples > 0 ? 1 : 0;
  }
  if (pushes == granted_[worker]) reported_.samples -= std::exchange(rows_cut_[worker], 0);
  if (sync_ != Sync::bsp) reported_.steps += with_rows;
  return with_rows;
}

Progress Ledger::progress() const {
  const std::int64_t rounds = sync_ == Sync::bsp ? pushes_reported_ / std::ssize(made_) : 0;
  return {reported_.steps + rounds, reported_.samples};
}

int Ledger::laggard() const {
  std::size_t worst = 0;
  const auto lateness = [&](std::size_t w) { return std::pair(made_[w] < granted_[w], -made_[w]); };
  for (std::size_t w = 1; w < made_.size(); ++w) worst = lateness(w) > lateness(worst) ? w : worst;
  return static_cast<int>(worst);
}

}  // namespace drover
