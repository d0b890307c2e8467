#include "drover/workers/dense/dense_trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/random.h"
#include "drover/ps/server/shard_keeping.h"

namespace drover {
namespace {

Norms measure(Device& device, ConstFloats weights) {
  constexpr std::size_t kChunk = 1 << 16;
  std::vector<float> chunk;
  Norms norms;
  for (std::size_t first = 0; first < weights.size(); first += kChunk) {
    chunk.resize(std::min(kChunk, weights.size() - first));
    device.download(weights.subspan(first, chunk.size()), std::span(chunk));
    norms.add(chunk);
  }
  return norms;
}

}  // namespace

DenseLearner::DenseLearner(const Node& node, Device& device, SharedSplits data, Options options,
                           std::unique_ptr<Exchange>& exchange)
    : node_(node),
      device_(device),
      options_(std::move(options)),
      network_(device, options_.architecture, options_.itinerary.max_rows()),
      train_(device, std::move(data.train), options_.problem, options_.itinerary.max_rows()),
      buckets_(network_.model(), exchange->gradient().size()) {
  if (data.test) {
    test_.emplace(device, std::move(data.test), options_.problem, options_.itinerary.max_rows());
  }
  if (data.validation) {
    validation_.emplace(device, std::move(data.validation), options_.problem,
                        options_.itinerary.max_rows());
  }
  if (options_.local) local_.emplace(device, exchange->gradient().size(), *options_.local);
  exchange_ = std::move(exchange);
}

void DenseLearner::prepare(const Stint& stint) {
  batch_ = batch_at(stint.first, stint);
}

DenseLearner::Holding DenseLearner::holding_of(const Stint& stint) const {
  if (options_.clients.empty()) return {options_.worker, options_.itinerary};
  return options_.clients.at(stint.client);
}

Batch DenseLearner::batch_at(std::int64_t index, const Stint& stint) {
  const auto [owner, itinerary, first_row] = holding_of(stint);
  std::optional<std::uint64_t> key;  // A batch of all the rows is read fastest in order.
  if (itinerary.batch < itinerary.rows)
    key = stream_key(options_.seed, Purpose::shuffle, owner, itinerary.pass_of(index));
  return train_.shuffled(key, itinerary.positions_of(index, stint),
                         {first_row, first_row + itinerary.rows});
}

std::int64_t DenseLearner::await() {
  const std::int64_t staleness = exchange_->await();
  return options_.clients.empty() && options_.itinerary.samples_of(computed_) == 0 ? 0 : staleness;
}

std::int64_t DenseLearner::group_samples(const Stint& stint) const {
  if (!options_.clients.empty()) return holding_of(stint).itinerary.samples_of(stint);
  std::int64_t samples = 0;
  for (const Itinerary& member : options_.group) samples += member.samples_of(stint);
  return samples;
}

void DenseLearner::compute(const Stint& stint, const std::function<bool()>& go_on) {
  computed_ = stint;
  if (group_samples(stint) == 0) return;
  // A logical client's result is offered by the stash, when it is due.
  differentiate(
      stint, options_.clients.empty() ? buckets_.to(*exchange_) : [](std::size_t) {}, go_on);
}

void DenseLearner::differentiate(const Stint& stint, const Network::Finished& finished,
                                 const std::function<bool()>& go_on) {
  if (local_) {
    descend(stint, go_on);
    finished(0);
  } else if (batch_.size() == 0) {
    device_.zero(exchange_->gradient());
    finished(0);
  } else {
    network_.differentiate(exchange_->weights(), batch_, dropout_key(stint.first, stint),
                           exchange_->gradient(), group_samples(stint), finished);
    go_on();
  }
}

void DenseLearner::descend(const Stint& stint, const std::function<bool()>& go_on) {
  local_->begin(exchange_->weights(), exchange_->gradient(), exchange_->progress());
  for (std::int64_t index = stint.first; index < stint.end(); ++index) {
    throw_if_stopped(node_.stop_token());
    if (index > stint.first) batch_ = batch_at(index, stint);
    if (batch_.size() == 0) continue;
    network_.differentiate(local_->weights(), batch_, dropout_key(index, stint),
                           local_->gradient());
    local_->step();
    if (!go_on()) return;
  }
  local_->end(static_cast<double>(holding_of(stint).itinerary.samples_of(stint)) /
              static_cast<double>(group_samples(stint)));
}

std::uint64_t DenseLearner::dropout_key(std::int64_t index, const Stint& stint) const {
  const Holding holding = holding_of(stint);
  return stream_key(options_.seed, Purpose::dropout, holding.owner,
                    holding.itinerary.start + index);
}

void DenseLearner::push(bool more) {
  exchange_->push(group_samples(computed_), more);
}

std::optional<Error> DenseLearner::fault() {
  const std::optional<Exchange::Rejection> rejection = exchange_->rejection();
  if (!rejection) return std::nullopt;
  // Only the sum was checked. Replaying the step tells whose part spoilt it, at no cost until now.
  Stint stint = computed_;
  if (rejection->pushes_since > 0) {
    stint = {stint.first - rejection->pushes_since * stint.batches, stint.batches};
  }
  prepare(stint);
  differentiate(
      stint, [](std::size_t) {}, [] { return true; });
  if (!std::isfinite(device_.squared_norm(exchange_->gradient()))) {
    throw non_finite_gradient(node_, options_.worker, node_.rank(), rejection->step);
  }
  return Error(fmt::format(
      "the summed gradient of worker {}'s group at step {} is not finite, and was not applied; "
      "lower --lr, or scale the data",
      options_.worker, rejection->step));
}

wire::Evaluation DenseLearner::evaluate(wire::Evaluate::Rows rows, Ranking& ranking) {
  using Rows = wire::Evaluate::Rows;
  exchange_->peek();
  wire::Evaluation result{};
  if (rows == Rows::all) result.norms = measure(device_, exchange_->weights());
  if (rows == Rows::all || rows == Rows::one_batch)
    result.train = score(train_, rows == Rows::one_batch);
  std::optional<Feeder>& held_out = rows == Rows::validation ? validation_ : test_;
  if (rows != Rows::one_batch && held_out) {
    result.test =
        score(*held_out, false, options_.problem.classes.size() == 2 ? &ranking : nullptr);
  }
  return result;
}

Score DenseLearner::score(Feeder& feeder, bool one_batch, Ranking* ranking) {
  const std::size_t step = options_.itinerary.max_rows();
  for (std::size_t first = 0; first < feeder.rows(); first += step) {
    throw_if_stopped(node_.stop_token());
    const Range rows{first, std::min(first + step, feeder.rows())};
    network_.evaluate(exchange_->weights(), feeder.in_order(rows));
    if (ranking != nullptr) ranking->add(device_, network_.outputs(), feeder.targets_at(rows));
    if (one_batch || node_.interrupted()) break;
  }
  return take_score();
}

}  // namespace drover
