#include "drover/workers/worker.h"

#include <algorithm>
#include <utility>

#include "drover/core/random.h"

namespace drover {
namespace {

constexpr int kCoordinator = 0;

std::span<float> half_of(std::span<std::byte> window, std::size_t half) {
  const std::size_t floats = window.size() / sizeof(float) / 2;
  return {reinterpret_cast<float*>(window.data()) + half * floats, floats};
}

}  // namespace

std::size_t Worker::max_rows(const Itinerary& itinerary) {
  constexpr std::size_t kFewestToEvaluate = 32;
  return std::max(std::min(itinerary.batch, itinerary.rows), kFewestToEvaluate);
}

Worker::Worker(Node& node, Device& device, std::span<std::byte> window, Splits data,
               Options options)
    : node_(node),
      device_(device),
      options_(std::move(options)),
      orders_(node, Channel::worker),
      client_(node, options_.client),
      network_(device, options_.architecture, max_rows(options_.itinerary)),
      train_(device, std::move(data.train), options_.problem, max_rows(options_.itinerary)),
      weights_(device, half_of(window, 0)),
      gradient_(device, half_of(window, 1)) {
  if (data.test) {
    test_.emplace(device, std::move(*data.test), options_.problem, max_rows(options_.itinerary));
  }
}

void Worker::run() {
  // No deadline here: the coordinator has one for whatever it is waiting for.
  while (const std::optional<Message> order = orders_.receive(kNever)) {
    if (order->is<wire::Dismiss>()) return;
    if (order->is<wire::Evaluate>()) {
      evaluate(order->as<wire::Evaluate>());
    } else {
      grant_ = order->as<wire::Grant>();
      train();
    }
  }
}

void Worker::train() {
  report_start_ = node_.clock().now();
  Client::Ticket ticket = client_.pull(weights_.host());
  for (bool more = true; more;) {
    const std::int64_t push = client_.clock();
    const Batch batch = batch_for(push);  // While the servers work.
    await(ticket);
    if (node_.clock().now() - report_start_ >= options_.report_period) report();

    const Client::Commit commit = differentiate(batch, push);

    while (const auto order = orders_.try_receive()) grant_ = order->as<wire::Grant>();
    more = push + 1 < grant_.pushes;
    // Weights that would lie unused until the next grant are not asked for.
    ticket = client_.push(gradient_.host(), commit, more ? weights_.host() : std::span<float>());
  }
  await(ticket);
  report();
}

Batch Worker::batch_for(std::int64_t push) {
  const Itinerary& itinerary = options_.itinerary;
  Range positions = itinerary.positions_of(push);
  if (push + 1 == grant_.pushes) positions.end -= grant_.rows_cut;
  return train_.shuffled(
      stream_key(options_.seed, Purpose::shuffle, options_.client.worker, itinerary.pass_of(push)),
      positions);
}

Client::Commit Worker::differentiate(const Batch& batch, std::int64_t push) {
  if (batch.size() == 0) return {0, 0};
  weights_.upload();
  network_.differentiate(weights_.on_device(), batch,
                         stream_key(options_.seed, Purpose::dropout, options_.client.worker, push),
                         gradient_.on_device());
  gradient_.download();
  return {static_cast<std::int64_t>(batch.size()), device_.squared_norm(gradient_.on_device())};
}

void Worker::await(Client::Ticket ticket) {
  const Seconds start = node_.clock().now();
  const std::int64_t staleness = client_.wait(ticket);
  report_.wait_seconds += node_.clock().now() - start;
  report_.staleness_sum += staleness;
  report_.staleness_max = std::max(report_.staleness_max, staleness);
}

void Worker::report() {
  const Seconds now = node_.clock().now();
  report_.worker = options_.client.worker;
  report_.pushes = client_.clock();
  report_.score = network_.take_score();
  report_.compute_seconds = now - std::exchange(report_start_, now) - report_.wait_seconds;
  node_.send(kCoordinator, std::exchange(report_, {}));
}

void Worker::evaluate(wire::Evaluate order) {
  client_.wait(client_.peek(weights_.host()));
  weights_.upload();
  using Rows = wire::Evaluate::Rows;
  wire::Evaluation result{.worker = options_.client.worker,
                          .squared_norm = device_.squared_norm(weights_.on_device())};
  if (order.rows != Rows::test) result.train = score(train_, order.rows == Rows::one_batch);
  if (order.rows != Rows::one_batch && test_) result.test = score(*test_);
  node_.send(kCoordinator, result);
}

Score Worker::score(Feeder& feeder, bool one_batch) {
  const std::size_t step = max_rows(options_.itinerary);
  for (std::size_t first = 0; first < feeder.rows(); first += step) {
    throw_if_stopped(node_.stop_token());
    network_.evaluate(weights_.on_device(),
                      feeder.in_order({first, std::min(first + step, feeder.rows())}));
    if (one_batch || node_.interrupted()) break;
  }
  return network_.take_score();
}

}  // namespace drover
