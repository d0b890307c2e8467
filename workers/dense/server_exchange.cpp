#include "drover/workers/dense/server_exchange.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace drover {

ServerExchange::ServerExchange(Node& node, Device& device, std::span<float> window,
                               const Client::Options& options, std::unique_ptr<Collective> group)
    : device_(device),
      client_(node, options),
      weights_(device, window.first(options.sharding.size())),
      gradient_(device, window.subspan(options.sharding.size(), options.sharding.size())),
      lane_(device.lane()),
      group_(std::move(group)) {}

void ServerExchange::pull() {
  if (rejection_) return;
  lane_->finish();  // The last weights may still be on their way to the device.
  ticket_ = client_.pull(weights_.host());
  reading_ = true;
  uploaded_ = client_.part().begin;
}

void ServerExchange::offer(Range bucket) {
  if (group_) {
    group_->start_sum(gradient_, bucket);
  } else {
    download(bucket);
  }
}

void ServerExchange::download(Range range) {
  lane_->follow();
  gradient_.download(*lane_, range);
}

void ServerExchange::push(std::int64_t samples, bool more) {
  if (group_ && samples > 0) {
    group_->finish();
    download(client_.part());
  }
  const double squared_norm = samples > 0 ? device_.squared_norm(gradient()) : 0;
  lane_->finish();  // Also ends the upload of the weights, which the reply will overwrite.
  if (rejection_) {
    ++rejection_->pushes_since;
  } else if (group_ && !std::isfinite(squared_norm)) {
    rejection_ = {client_.progress().steps + 1,
                  0};  // A server could not tell which member to blame.
  } else {
    reading_ = more;  // Weights that would lie unused until the next grant are not asked for.
    uploaded_ = client_.part().begin;
    ticket_ = client_.push(gradient_.host(), {samples, squared_norm},
                           more ? weights_.host() : std::span<float>());
  }
}

void ServerExchange::discard() {
  if (group_) group_->finish();
  lane_->finish();
}

void ServerExchange::await_weights(std::size_t end) {
  if (end <= uploaded_) return;
  end = std::min(round_up(end, Sharding::kSlice), client_.part().end);
  device_.submit();  // The layers before run meanwhile.
  client_.wait_for(ticket_, end);
  upload_to(end);
}

void ServerExchange::upload_to(std::size_t end) {
  if (end <= uploaded_) return;
  if (uploaded_ == client_.part().begin) lane_->follow();
  weights_.upload(*lane_, {std::exchange(uploaded_, end), end});
  lane_->lead();
}

std::int64_t ServerExchange::await() {
  if (rejection_) return 0;
  const std::int64_t staleness = client_.wait(ticket_);
  if (!reading_) return staleness;
  upload_to(client_.part().end);
  if (group_) {
    group_->start_gather(weights_);
    group_->finish();
  }
  return staleness;
}

void ServerExchange::peek() {
  client_.wait(client_.peek(weights_.host()));
  weights_.upload();
}

}  // namespace drover
