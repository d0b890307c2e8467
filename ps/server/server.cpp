#include "drover/ps/server/server.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/ps/server/shard_keeping.h"

namespace drover {

Server::Server(Node& node, Options options, std::unique_ptr<Store> store)
    : node_(node),
      options_(std::move(options)),
      store_(std::move(store)),
      applied_(options_.groups.workers()),
      last_samples_(applied_.all().size()),
      usual_staleness_(applied_.all().size(),
                       in_rounds(options_.consistency.sync)
                           ? 0
                           : options_.participants.value_or(options_.groups.size()) - 1),
      waiting_(applied_.all().size()),
      part_applied_(options_.groups.size()),
      partial_norms_(options_.ranks.size()),
      hosting_(node, Channel::server, *this) {}

void Server::handle(Message message) {
  if (must_defer(message)) {
    deferred_.push(std::move(message));
  } else if (message.is<wire::Slice>()) {
    take_slice(message);
  } else if (message.is<wire::Push>()) {
    take({message.as<wire::Push>(), std::move(message.payload), message.source});
  } else if (message.is<wire::Pull>()) {
    const auto pull = message.as<wire::Pull>();
    answer_or_hold({pull.worker, pull.reply, std::move(message.payload), message.source, 0});
  } else if (message.is<wire::PartialNorm>()) {
    partial_norms_.at(message.as<wire::PartialNorm>().shard)
        .push(message.payload.as<ExactSum>(1)[0]);
    advance_rounds();
  } else if (message.is<wire::Drop>()) {
    drop(message.as<wire::Drop>());
  } else if (message.is<wire::LastPush>()) {
    hear(message.as<wire::LastPush>());
  } else if (message.is<wire::Hold>()) {
    hold(message);
  } else if (message.is<wire::Proceed>()) {
    for (holding_ = false; !deferred_.empty();) handle(deferred_.pop());
  } else {
    store_->obey(message);
  }
}

/// While it holds, a shard only finishes the pushes that it has begun.
bool Server::must_defer(const Message& message) const {
  if (!holding_) return false;
  if (!message.is<wire::Push>() && !message.is<wire::Slice>())
    return message.is<wire::PartialNorm>() || message.is<wire::LastPush>();
  const wire::Push push =
      message.is<wire::Push>() ? message.as<wire::Push>() : message.as<wire::Slice>().push;
  return !part_applied_.at(options_.groups.group_of(push.worker)) || !waiting_[push.worker].empty();
}

void Server::check(const wire::Push& push, int source) const {
  if (push.reply.clock < 1 || push.reply.clock - 1 != received_from(push.worker) ||
      push.samples < 0) {
    throw Error(fmt::format("worker {} sent push {} after push {}", push.worker, push.reply.clock,
                            received_from(push.worker)));
  }
  if (!std::isfinite(push.squared_norm))
    throw non_finite_gradient(node_, push.worker, source, store_->progress().steps + 1);
}

void Server::take_slice(const Message& message) {
  const auto slice = message.as<wire::Slice>();
  const wire::Push& push = slice.push;
  check(push, message.source);
  if (!options_.sliced) throw message.unexpected();
  store_->apply_slice(slice, message.payload);
  part_applied_[options_.groups.group_of(push.worker)] = true;
  if (push.reply.read != wire::Read::nothing)
    answer_or_hold({push.worker, push.reply, {}, message.source, 0});
}

void Server::take(Pushed pushed) {
  const wire::Push& push = pushed.push;
  check(push, pushed.source);
  Queue<Pushed>& queue = waiting_[push.worker];
  last_samples_[push.worker] = push.samples;
  if (push.round_size > 0) options_.participants = push.round_size;

  const Groups::Members& group = options_.groups.around(push.worker);
  const bool completes = queue.empty();
  queue.push(std::move(pushed));
  if (!completes || !ready(group)) return;
  ++groups_ready_;
  if (options_.consistency.sync == Sync::bsp) {
    advance_rounds();
  } else {
    apply_push(group);
  }
}

std::int64_t Server::received_from(std::size_t worker) const {
  const std::int64_t applied = applied_.of(worker);  // Checks the number.
  return applied + static_cast<std::int64_t>(waiting_[worker].size());
}

bool Server::ready(const Groups::Members& group) const {
  return std::ranges::none_of(group, [&](int worker) { return waiting_[worker].empty(); });
}

void Server::apply_push(const Groups::Members& group) {
  const wire::Push& push = waiting_[group.front()].front().push;
  const std::int64_t version = store_->progress().steps;
  if (push.samples > 0 && options_.sliced) {
    store_->count_step(push);
  } else if (push.samples > 0) {
    terms_.clear();
    add_terms(group, 1);
    store_->combine(terms_);
    store_->apply(push.squared_norm, push.samples, version - push.version);
  }
  part_applied_[options_.groups.group_of(group.front())] = false;
  for (const int worker : group) tick(worker);
  retire(group, version);
}

void Server::add_terms(const Groups::Members& group, float share) {
  for (const int worker : group) {
    const Pushed& pushed = waiting_[worker].front();
    if (pushed.source != kNobody) terms_.push_back({pushed.push, pushed.gradient, share});
  }
}

/// Answers a group's push, which was applied to the shard at `version`.
void Server::retire(const Groups::Members& group, std::int64_t version) {
  constexpr double kMemory = 0.9;
  for (const int worker : group) {
    const Pushed pushed = waiting_[worker].pop();

    const std::int64_t staleness = pushed.push.samples > 0 ? version - pushed.push.version : 0;
    usual_staleness_[worker] =
        std::lerp(static_cast<double>(staleness), usual_staleness_[worker], kMemory);
    if (pushed.source != kNobody)
      answer_or_hold({worker, pushed.push.reply, {}, pushed.source, staleness});
  }
  if (!ready(group)) --groups_ready_;
}

void Server::advance_rounds() {
  while (groups_ready_ > 0 && groups_ready_ == options_.participants.value_or(
                                                   options_.groups.size() - applied_.gone())) {
    if (!std::exchange(averaged_, true)) {
      average_round();
      if (options_.clips) share_partial_norm();
    }
    ExactSum squared_norm;
    if (options_.clips) {
      if (std::ranges::any_of(partial_norms_, &Queue<ExactSum>::empty)) return;
      for (Queue<ExactSum>& partial : partial_norms_) squared_norm += partial.pop();
    }
    finish_round(options_.clips ? squared_norm.value() : 0);
  }
}

void Server::average_round() {
  const auto samples_of = [&](const Groups::Members& group) {
    return ready(group) ? waiting_[group.front()].front().push.samples : 0;
  };
  round_samples_ = 0;
  for (const Groups::Members& group : options_.groups) round_samples_ += samples_of(group);
  terms_.clear();
  for (const Groups::Members& group : options_.groups) {  // In order, so that the bits repeat.
    if (samples_of(group) == 0) continue;
    add_terms(group, static_cast<float>(static_cast<double>(samples_of(group)) /
                                        static_cast<double>(round_samples_)));
  }
  store_->combine(terms_);
}

void Server::share_partial_norm() {
  const ExactSum mine = store_->squares();
  for (const int rank : options_.ranks) {
    node_.send(rank, wire::PartialNorm{options_.shard},
               node_.transport().copy_of(std::span(&mine, 1)));
  }
}

void Server::finish_round(double squared_norm) {
  const std::int64_t version = store_->progress().steps;
  if (round_samples_ > 0) store_->apply(squared_norm, round_samples_, 0);
  averaged_ = false;
  for (int worker = 0; worker < options_.groups.workers(); ++worker) {
    if (!waiting_[worker].empty()) tick(worker);
  }
  for (const Groups::Members& group : options_.groups) {
    if (ready(group)) retire(group, version);
  }
  remove_parted();
}

void Server::tick(std::size_t worker) {
  if (applied_.tick(worker)) answer_held();
}

void Server::drop(const wire::Drop& order) {
  const wire::LastPush last{order.worker, received_from(order.worker), last_samples_[order.worker]};
  parting_[order.worker].clock_owed = order.clock_owed;
  for (const int rank : options_.ranks) node_.send(rank, last);
}

void Server::hear(const wire::LastPush& last) {
  Parting& parting = parting_[last.worker];
  if (last.clock > parting.latest.clock) parting.latest = last;
  if (++parting.answers < options_.ranks.size()) return;

  // A worker has one push in flight at most. Taking one may end the parting, so this is a copy.
  const auto [answers, latest, clock_owed] = parting;
  if (received_from(last.worker) < std::max(latest.clock, clock_owed)) {
    const std::int64_t clock = received_from(last.worker) + 1;
    take({{last.worker,
           clock == latest.clock ? latest.samples : 0,
           0,
           store_->progress().steps,
           {.clock = clock}},
          {},
          kNobody});
  }
  remove_parted();
  if (options_.consistency.sync == Sync::bsp) advance_rounds();
}

/// Forgets the lost workers whose last pushes have been applied.
void Server::remove_parted() {
  const std::size_t removed = std::erase_if(parting_, [&](const auto& entry) {
    const bool done =
        entry.second.answers == options_.ranks.size() && waiting_[entry.first].empty();
    if (!done) return false;
    applied_.remove(entry.first);
    part_applied_[options_.groups.group_of(entry.first)] = false;
    return true;
  });
  if (removed > 0) answer_held();
}

void Server::hold(const Message& order) {
  holding_ = true;
  if (const int participants = order.as<wire::Hold>().participants; participants > 0)
    options_.participants = participants;
  node_.send(order.source,
             wire::Held{options_.shard, store_->progress(), !parting_.empty(),
                        std::ranges::count(part_applied_, true) > 0},
             node_.transport().copy_of(applied_.all()));
}

void Server::answer_or_hold(Reader reader) {
  if (reader.address.read != wire::Read::to_train || options_.participants ||
      options_.consistency.may_read(reader.address.clock, applied_.slowest())) {
    answer(reader);
  } else {
    held_.push_back(std::move(reader));
  }
}

void Server::answer_held() {
  std::erase_if(held_, [&](const Reader& reader) {
    const bool ready = options_.consistency.may_read(reader.address.clock, applied_.slowest());
    if (ready) answer(reader);
    return ready;
  });
}

void Server::answer(const Reader& reader) {
  Payload weights;
  if (reader.address.read != wire::Read::nothing) {
    weights = store_->read(reader.address, reader.request, usual_staleness_.at(reader.worker));
  }
  node_.send(reader.source,
             wire::Reply{reader.address.ticket, options_.shard, store_->progress(),
                         reader.staleness, reader.address.weights},
             std::move(weights));
}

}  // namespace drover
