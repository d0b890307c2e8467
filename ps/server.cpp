#include "drover/ps/server.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/collective.h"
#include "drover/core/cpu/cpu_device.h"
#include "drover/ps/shard_keeping.h"

namespace drover {
namespace {

static_assert(Sharding::kAlignment % ExactSum::kBlock == 0);

/// sum = weight x, or sum += weight x.
struct AddWeighted {
  float* sum;
  const float* x;
  float weight;
  bool first;

  void operator()(std::size_t i) const { sum[i] = (first ? 0 : sum[i]) + weight * x[i]; }
};

ConstFloats on_host(std::span<const float> values) {
  return {values.data(), values.size()};
}

}  // namespace

Server::Server(Node& node, Options options)
    : node_(node),
      options_(std::move(options)),
      device_(make_cpu_device(1)),
      shard_(*device_, options_.sharding.range_of(options_.shard).size(), options_.learning),
      applied_(options_.groups.workers()),
      at_slowest_(applied_.size()),
      waiting_(applied_.size()),
      mean_(options_.consistency.sync == Sync::bsp ||
                    options_.groups.size() < options_.groups.workers()
                ? shard_.size()
                : 0),
      partial_norms_(options_.sharding.shards()),
      hosting_(node, Channel::server, *this) {}

void Server::handle(Message message) {
  if (message.is<wire::Push>()) {
    take({message.as<wire::Push>(), std::move(message.payload), message.source});
  } else if (message.is<wire::Pull>()) {
    answer_or_hold({message.as<wire::Pull>().reply, message.source, 0});
  } else if (message.is<wire::PartialNorm>()) {
    partial_norms_.at(message.as<wire::PartialNorm>().shard)
        .push(message.payload.as<ExactSum>(1)[0]);
    advance_rounds();
  } else {
    load_or_save(node_, shard_, options_.shard, message);
  }
}

void Server::take(Pushed pushed) {
  const wire::Push& push = pushed.push;
  Queue<Pushed>& queue = waiting_.at(push.worker);
  const auto expected = applied_[push.worker] + static_cast<std::int64_t>(queue.size()) + 1;
  if (push.reply.clock != expected) {
    throw Error(fmt::format("worker {} sent push {} where push {} was due", push.worker,
                            push.reply.clock, expected));
  }
  if (!std::isfinite(push.squared_norm)) {
    throw non_finite_gradient(node_, push.worker, pushed.source, shard_.progress().steps + 1);
  }
  const Groups::Members& group = options_.groups.around(push.worker);
  if (queue.empty()) ++workers_waiting_;
  queue.push(std::move(pushed));
  if (options_.consistency.sync == Sync::bsp) {
    advance_rounds();
  } else if (std::ranges::none_of(group, [&](int worker) { return waiting_[worker].empty(); })) {
    apply_push(group);
  }
}

void Server::apply_push(const Groups::Members& group) {
  const Pushed& first = waiting_[group.front()].front();
  const std::int64_t version = shard_.progress().steps;
  if (first.push.samples > 0) {
    if (group.size() > 1) add_to_mean(group, 1, true);
    shard_.apply(on_host(group.size() > 1 ? mean_ : first.gradient.as<float>(shard_.size())),
                 first.push.squared_norm, first.push.samples);
  }
  for (const int worker : group) tick(worker);
  retire(group, version);
}

void Server::add_to_mean(const Groups::Members& group, float weight, bool first) {
  for (const int worker : group) {
    const std::span<float> sum = part_of(worker).of(std::span(mean_));
    const std::span<float> gradient = waiting_[worker].front().gradient.as<float>(sum.size());
    device_->for_each(sum.size(), AddWeighted{sum.data(), gradient.data(), weight, first});
  }
}

/// What a worker pushes of this shard.
Range Server::part_of(std::size_t worker) const {
  const Range shard = options_.sharding.range_of(options_.shard);
  const Range part = shard.overlap(part_of_member(
      options_.sharding.size(), static_cast<int>(options_.groups.around(worker).size()),
      options_.groups.member_of(worker)));
  return {part.begin - shard.begin, part.end - shard.begin};
}

/// Answers a group's push, which was applied to the shard at `version`.
void Server::retire(const Groups::Members& group, std::int64_t version) {
  for (const int worker : group) {
    const Pushed pushed = waiting_[worker].pop();
    if (waiting_[worker].empty()) --workers_waiting_;
    answer_or_hold({pushed.push.reply, pushed.source,
                    pushed.push.samples > 0 ? version - pushed.push.version : 0});
  }
}

void Server::advance_rounds() {
  while (workers_waiting_ == waiting_.size()) {
    const bool clipping = options_.learning.clip_norm > 0;
    if (!std::exchange(averaged_, true)) {
      average_round();
      if (clipping) share_partial_norm();
    }
    ExactSum squared_norm;
    if (clipping) {
      if (std::ranges::any_of(partial_norms_, &Queue<ExactSum>::empty)) return;
      for (Queue<ExactSum>& partial : partial_norms_) squared_norm += partial.pop();
    }
    finish_round(clipping ? squared_norm.value() : 0);
  }
}

void Server::average_round() {
  const auto samples_of = [&](const Groups::Members& group) {
    return waiting_[group.front()].front().push.samples;
  };
  round_samples_ = 0;
  for (const Groups::Members& group : options_.groups) round_samples_ += samples_of(group);
  bool first = true;
  for (const Groups::Members& group : options_.groups) {  // In order, so that the bits repeat.
    if (samples_of(group) == 0) continue;
    const double share =
        static_cast<double>(samples_of(group)) / static_cast<double>(round_samples_);
    add_to_mean(group, static_cast<float>(share), std::exchange(first, false));
  }
}

void Server::share_partial_norm() {
  ExactSum mine;
  mine.add_squares(mean_);
  for (int shard = 0; shard < options_.sharding.shards(); ++shard) {
    Payload payload = node_.transport().buffer(sizeof mine);
    payload.as<ExactSum>(1)[0] = mine;
    node_.send(options_.sharding.rank_of(shard), wire::PartialNorm{options_.shard},
               std::move(payload));
  }
}

void Server::finish_round(double squared_norm) {
  const std::int64_t version = shard_.progress().steps;
  if (round_samples_ > 0) shard_.apply(on_host(mean_), squared_norm, round_samples_);
  averaged_ = false;
  for (std::size_t worker = 0; worker < waiting_.size(); ++worker) tick(worker);
  for (const Groups::Members& group : options_.groups) retire(group, version);
}

void Server::tick(std::size_t worker) {
  if (applied_[worker]++ != slowest_ || --at_slowest_ > 0) return;
  at_slowest_ = std::ranges::count(applied_, ++slowest_);
  answer_held();
}

void Server::answer_or_hold(const Reader& reader) {
  if (!reader.address.weights.exists() ||
      options_.consistency.may_read(reader.address.clock, slowest_)) {
    answer(reader);
  } else {
    held_.push_back(reader);
  }
}

void Server::answer_held() {
  std::erase_if(held_, [&](const Reader& reader) {
    const bool ready = options_.consistency.may_read(reader.address.clock, slowest_);
    if (ready) answer(reader);
    return ready;
  });
}

void Server::answer(const Reader& reader) {
  Payload weights = node_.transport().payload_for(reader.address.weights);
  if (reader.address.weights.exists()) {
    const std::size_t offset = reader.address.offset;
    const std::size_t count = weights.bytes().size() / sizeof(float);
    if (offset > shard_.size() || count > shard_.size() - offset) {
      throw Error(fmt::format("{} asked for weights outside server {}'s range",
                              node_.transport().describe(reader.source), options_.shard));
    }
    device_->download(shard_.weights().subspan(offset, count), weights.as<float>(count));
  }
  node_.send(
      reader.source,
      wire::Reply{reader.address.ticket, options_.shard, shard_.progress().steps, reader.staleness},
      std::move(weights));
}

}  // namespace drover
