#include "drover/jobs/train/step_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drover {

StepBudget::StepBudget(Sync sync, Groups groups, std::vector<BatchSchedule> batch_schedules,
                       Progress start, Milestone end, Notify notify)
    : sync_(sync),
      groups_(std::move(groups)),
      batch_schedules_(std::move(batch_schedules)),
      accounts_(groups_.size()),
      reported_by_(groups_.workers()),
      end_(end),
      promised_(start),
      reported_(start),
      notify_(std::move(notify)) {}

void StepBudget::set_local_steps(std::int64_t batches) {
  for (const Groups::Members& members : groups_) set_local_steps(members.front(), batches);
}

void StepBudget::set_local_steps(int worker, std::int64_t batches) {
  Account& account = accounts_[groups_.group_of(worker)];
  account.offset += account.made * (std::exchange(account.local_steps, batches) - batches);
}

bool StepBudget::idle(int worker) const {
  const Account& account = accounts_[groups_.group_of(worker)];
  return account.made == account.granted;
}

void StepBudget::grant(int worker, std::int64_t lead, Milestone limit) {
  const std::size_t group = groups_.group_of(worker);
  if (accounts_[group].lost) return;
  const std::int64_t made = accounts_[group].made;
  if (sync_ == Sync::async) {
    grant_alone(group, lead, limit);
  } else if (3 * (accounts_[turn_].granted - made) < 2 * lead) {
    // Waiting until a third is spent makes one round of grants serve all workers' reports.
    grant_in_turn(made + lead, limit);
  }
}

void StepBudget::grant_alone(std::size_t group, std::int64_t lead, Milestone limit) {
  const Groups::Members& members = groups_[group];
  if (std::ranges::all_of(members, [&](int worker) { return batch_schedules_[worker].rows == 0; }))
    return;
  // Grants shrink towards the limit, so that the groups reach it together.
  const auto full_push = accounts_[group].local_steps *
                         static_cast<std::int64_t>(members.size() * batch_schedules_.front().batch);
  const std::int64_t left =
      std::min(limit.steps - promised_.steps, (limit.samples - promised_.samples) / full_push);
  const std::int64_t share = std::max<std::int64_t>(1, left / (2 * std::ssize(accounts_)));
  Account& account = accounts_[group];
  const std::int64_t before = account.granted;
  const std::int64_t level = std::min(account.made + lead, before + share);
  while (account.granted < level && !limit.reached_by(promised_)) book(group);
  if (account.granted == before) return;
  if (members.size() == 1 && account.local_steps == 1 && promised_.samples > end_.samples) {
    account.rows_cut = std::exchange(promised_.samples, end_.samples) - end_.samples;
  }
  announce(group);
}

void StepBudget::grant_in_turn(std::int64_t level, Milestone limit) {
  const std::size_t groups = accounts_.size();
  const std::size_t first = turn_;
  std::size_t booked = 0;
  // A synchronous round is granted whole.
  while ((in_rounds(sync_) && turn_ > 0) ||
         (accounts_[turn_].granted < level && !limit.reached_by(promised_))) {
    book(turn_);
    turn_ = (first + ++booked) % groups;
  }
  for (std::size_t i = 0; i < std::min(booked, groups); ++i) announce((first + i) % groups);
}

void StepBudget::book(std::size_t group) {
  const std::int64_t samples = samples_of(group, accounts_[group].granted++);
  promised_.samples += samples;
  promised_.steps += (in_rounds(sync_) ? group == 0 : samples > 0) ? 1 : 0;
  ++outstanding_;
  if (accounts_[group].lost) write_off(group);
}

void StepBudget::lose(int worker) {
  accounts_[groups_.group_of(worker)].lost = true;
  write_off(groups_.group_of(worker));
}

void StepBudget::write_off(std::size_t group) {
  Account& account = accounts_[group];
  const std::int64_t unmade = account.granted - std::exchange(account.made, account.granted);
  outstanding_ -= unmade;
  pushes_reported_ += unmade;
  reported_by_[groups_[group].front()] = account.granted;
}

void StepBudget::adopt(Progress progress, std::span<const std::int64_t> pushes) {
  for (int worker = 0; worker < groups_.workers() && worker < std::ssize(pushes); ++worker) {
    if (!accounts_[groups_.group_of(worker)].lost) record(worker, pushes[worker]);
  }
  promised_ = reported_ = progress;
  pushes_reported_ = 0;
}

void StepBudget::announce(std::size_t group) {
  const Account& account = accounts_[group];
  for (const int worker : groups_[group]) {
    notify_(worker, {account.granted, account.rows_cut, account.local_steps});
  }
}

WorkItem StepBudget::work_item_of(std::size_t group, std::int64_t push) const {
  return {push * accounts_[group].local_steps + accounts_[group].offset,
          accounts_[group].local_steps};
}

std::int64_t StepBudget::samples_of(std::size_t group, std::int64_t push) const {
  std::int64_t samples = 0;
  for (const int worker : groups_[group])
    samples += batch_schedules_[worker].samples_of(work_item_of(group, push));
  return samples;
}

std::int64_t StepBudget::record(int worker, std::int64_t pushes) {
  const std::size_t group = groups_.group_of(worker);
  Account& account = accounts_[group];
  if (pushes < reported_by_[worker] || pushes > account.granted) {
    throw Error(fmt::format("worker {} reported {} pushes, of {} granted", worker, pushes,
                            account.granted));
  }
  std::int64_t with_rows = 0;
  for (std::int64_t& push = reported_by_[worker]; push < pushes; ++push) {
    with_rows += batch_schedules_[worker].samples_of(work_item_of(group, push)) > 0 ? 1 : 0;
  }
  for (const int member : groups_[group]) pushes = std::min(pushes, reported_by_[member]);
  for (; account.made < pushes; ++account.made, --outstanding_, ++pushes_reported_) {
    const std::int64_t samples = samples_of(group, account.made);
    reported_.samples += samples;
    reported_.steps += !in_rounds(sync_) && samples > 0 ? 1 : 0;
  }
  if (pushes == account.granted) {
    reported_.samples -= static_cast<std::int64_t>(std::exchange(account.rows_cut, 0));
  }
  return with_rows;
}

Progress StepBudget::progress() const {
  const std::int64_t rounds = in_rounds(sync_) ? pushes_reported_ / std::ssize(accounts_) : 0;
  return {reported_.steps + rounds, reported_.samples};
}

std::vector<std::int64_t> StepBudget::positions() const {
  std::vector<std::int64_t> batches(batch_schedules_.size());
  for (std::size_t worker = 0; worker < batches.size(); ++worker) {
    batches[worker] = batch_schedules_[worker].start +
                      work_item_of(groups_.group_of(worker), reported_by_[worker]).first;
  }
  return batches;
}

int StepBudget::laggard() const {
  const auto lateness = [&](int worker) {
    const std::int64_t made = reported_by_[worker];
    return std::pair(made < accounts_[groups_.group_of(worker)].granted, -made);
  };
  int worst = 0;
  for (int worker = 1; worker < groups_.workers(); ++worker) {
    if (lateness(worker) > lateness(worst)) worst = worker;
  }
  return worst;
}

}  // namespace drover
