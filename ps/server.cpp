#include "drover/ps/server.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/cpu/cpu_device.h"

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
      applied_(options_.clocks),
      slowest_(std::ranges::min(applied_)),
      at_slowest_(std::ranges::count(applied_, slowest_)),
      waiting_(applied_.size()),
      mean_(options_.consistency.sync == Sync::bsp ? shard_.size() : 0),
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
  } else if (message.is<wire::Save>()) {
    save(message.source);
  } else {
    const Progress progress = message.as<wire::Load>().progress;
    shard_.load(message.payload.as<float>(shard_.image_size()), progress);
    node_.send(message.source, wire::Loaded{options_.shard});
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
    throw Error(fmt::format(
        "the gradient of worker {} ({}) at step {} is not finite, and was not applied; lower "
        "--lr, set --clip-norm, or scale the data",
        push.worker, node_.transport().describe(pushed.source), shard_.progress().steps + 1));
  }
  if (options_.consistency.sync != Sync::bsp) return apply_alone(pushed);
  if (queue.empty()) ++workers_waiting_;
  queue.push(std::move(pushed));
  advance_rounds();
}

void Server::apply_alone(const Pushed& pushed) {
  const wire::Push& push = pushed.push;
  std::int64_t staleness = 0;
  if (push.samples > 0) {
    staleness = shard_.progress().steps - push.version;
    shard_.apply(on_host(pushed.gradient.as<float>(shard_.size())), push.squared_norm,
                 push.samples);
  }
  tick(push.worker);
  answer_or_hold({push.reply, pushed.source, staleness});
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
  round_samples_ = 0;
  for (Queue<Pushed>& queue : waiting_) round_samples_ += queue.front().push.samples;
  bool first = true;
  for (Queue<Pushed>& queue : waiting_) {  // In worker order, so that the bits repeat.
    const Pushed& pushed = queue.front();
    if (pushed.push.samples == 0) continue;
    const auto weight = static_cast<float>(static_cast<double>(pushed.push.samples) /
                                           static_cast<double>(round_samples_));
    device_->for_each(mean_.size(),
                      AddWeighted{mean_.data(), pushed.gradient.as<float>(mean_.size()).data(),
                                  weight, std::exchange(first, false)});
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
  for (Queue<Pushed>& queue : waiting_) {
    const Pushed pushed = queue.pop();
    if (queue.empty()) --workers_waiting_;
    answer({pushed.push.reply, pushed.source,
            pushed.push.samples > 0 ? version - pushed.push.version : 0});
  }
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
    device_->download(shard_.weights(), weights.as<float>(shard_.size()));
  }
  node_.send(
      reader.source,
      wire::Reply{reader.address.ticket, options_.shard, shard_.progress().steps, reader.staleness},
      std::move(weights));
}

void Server::save(int to) {
  Payload image = node_.transport().buffer(shard_.image_size() * sizeof(float));
  shard_.save(image.as<float>(shard_.image_size()));
  node_.send(to, wire::Saved{options_.shard, shard_.progress()}, std::move(image));
}

}  // namespace drover
