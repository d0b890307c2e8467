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

DenseTrainer::DenseTrainer(const Node& node, Device& device, SharedSplits data, Options options,
                           std::unique_ptr<Exchange>& exchange)
    : node_(node),
      device_(device),
      options_(std::move(options)),
      network_(device, options_.architecture, options_.batch_schedule.max_rows()),
      train_(device, std::move(data.train), options_.problem, options_.batch_schedule.max_rows()),
      augmenter_(device, options_.augmentation, options_.problem.shape,
                 options_.batch_schedule.max_rows()),
      buckets_(network_.model(), exchange->gradient().size()) {
  if (data.test) {
    test_.emplace(device, std::move(data.test), options_.problem.without_class_weights(),
                  options_.batch_schedule.max_rows());
  }
  if (data.validation) {
    validation_.emplace(device, std::move(data.validation),
                        options_.problem.without_class_weights(),
                        options_.batch_schedule.max_rows());
  }
  if (options_.local) local_.emplace(device, exchange->gradient().size(), *options_.local);
  exchange_ = std::move(exchange);
}

void DenseTrainer::prepare(const WorkItem& work_item) {
  batch_ = batch_at(work_item.first, work_item);
  started_ = false;
}

Seconds DenseTrainer::start_early(const WorkItem& work_item) {
  if (local_ || batch_.size() == 0 || !exchange_->streams_weights()) return 0;
  Seconds waited = 0;
  network_.start(exchange_->weights(), batch_, key_of(Purpose::dropout, work_item.first, work_item),
                 [&](std::size_t end) {
                   const Seconds start = node_.clock().now();
                   exchange_->await_weights(end);
                   waited += node_.clock().now() - start;
                 });
  started_ = true;
  return waited;
}

DenseTrainer::OwnedRows DenseTrainer::rows_of(const WorkItem& work_item) const {
  if (options_.clients.empty()) return {options_.worker, options_.batch_schedule};
  return options_.clients.at(work_item.client);
}

Batch DenseTrainer::batch_at(std::int64_t index, const WorkItem& work_item) {
  const auto [owner, batch_schedule, first_row] = rows_of(work_item);
  std::optional<std::uint64_t> key;  // A batch of all the rows is read fastest in order.
  if (batch_schedule.batch < batch_schedule.rows)
    key = stream_key(options_.seed, Purpose::shuffle, owner, batch_schedule.pass_of(index));
  const Batch batch = train_.shuffled(key, batch_schedule.positions_of(index, work_item),
                                      {first_row, first_row + batch_schedule.rows});
  return augmenter_.apply(batch, key_of(Purpose::augmentation, index, work_item));
}

std::int64_t DenseTrainer::await() {
  const std::int64_t staleness = exchange_->await();
  return options_.clients.empty() && options_.batch_schedule.samples_of(computed_) == 0 ? 0
                                                                                        : staleness;
}

std::int64_t DenseTrainer::group_samples(const WorkItem& work_item) const {
  if (!options_.clients.empty()) return rows_of(work_item).batch_schedule.samples_of(work_item);
  std::int64_t samples = 0;
  for (const BatchSchedule& member : options_.group) samples += member.samples_of(work_item);
  return samples;
}

void DenseTrainer::compute(const WorkItem& work_item, const std::function<bool()>& go_on) {
  computed_ = work_item;
  if (group_samples(work_item) == 0) return;
  // A logical client's result is offered by PendingUpdates, when it is due.
  differentiate(
      work_item, options_.clients.empty() ? buckets_.to(*exchange_) : [](std::size_t) {}, go_on);
}

void DenseTrainer::differentiate(const WorkItem& work_item, const Network::Finished& finished,
                                 const std::function<bool()>& go_on) {
  if (local_) {
    descend(work_item, go_on);
    finished(0);
  } else if (batch_.size() == 0) {
    device_.zero(exchange_->gradient());
    finished(0);
  } else {
    if (!started_)
      network_.start(exchange_->weights(), batch_,
                     key_of(Purpose::dropout, work_item.first, work_item));
    network_.finish(batch_, exchange_->gradient(), group_samples(work_item), finished);
    go_on();
  }
}

void DenseTrainer::descend(const WorkItem& work_item, const std::function<bool()>& go_on) {
  local_->begin(exchange_->weights(), exchange_->gradient(), exchange_->progress());
  for (std::int64_t index = work_item.first; index < work_item.end(); ++index) {
    throw_if_stopped(node_.stop_token());
    if (index > work_item.first) batch_ = batch_at(index, work_item);
    if (batch_.size() == 0) continue;
    network_.differentiate(local_->weights(), batch_, key_of(Purpose::dropout, index, work_item),
                           local_->gradient());
    local_->step(rows_of(work_item).batch_schedule.start + index + 1);
    device_.submit();
    if (!go_on()) return;
  }
  local_->end(static_cast<double>(rows_of(work_item).batch_schedule.samples_of(work_item)) /
              static_cast<double>(group_samples(work_item)));
}

std::uint64_t DenseTrainer::key_of(Purpose purpose, std::int64_t index,
                                   const WorkItem& work_item) const {
  const OwnedRows owned = rows_of(work_item);
  return stream_key(options_.seed, purpose, owned.owner, owned.batch_schedule.start + index);
}

void DenseTrainer::push(bool more) {
  exchange_->push(group_samples(computed_), more);
}

Floats DenseTrainer::local_state(std::size_t array) const {
  const std::size_t size = exchange_->gradient().size();
  return local_.value().state().subspan((array - 1) * size, size);
}

std::vector<float> DenseTrainer::own_array(std::size_t array) {
  if (array == 0) return {exchange_->residual().begin(), exchange_->residual().end()};
  std::vector<float> values(local_state(array).size());
  device_.download(local_state(array), std::span(values));
  return values;
}

void DenseTrainer::load_own_array(std::size_t array, const Payload& values) {
  if (array > 0)
    return device_.upload(std::span<const float>(values.as<float>(local_state(array).size())),
                          local_state(array));
  std::ranges::copy(values.as<float>(exchange_->residual().size()), exchange_->residual().begin());
}

std::size_t DenseTrainer::measure_buffers(std::size_t rows, std::vector<float>& mean) {
  exchange_->peek();
  // Whole batches, as in training: a short one would give too small a variance.
  const std::size_t batch = std::min(options_.batch_schedule.max_rows(), train_.rows());
  if (batch == 0) return 0;
  const std::uint64_t key = stream_key(options_.seed, Purpose::statistics, options_.worker);
  mean.resize(network_.buffers().size());
  std::vector<double> sums(mean.size());
  std::size_t done = 0;
  do {
    throw_if_stopped(node_.stop_token());
    network_.measure(
        exchange_->weights(),
        augmenter_.apply(train_.shuffled(key, {done, done + batch}), random_bits(key, done)));
    device_.download(network_.buffers(), std::span(mean));
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<double>(batch) * mean[i];
    done += batch;
  } while (done < rows && done + batch <= train_.rows() && !node_.interrupted());
  for (std::size_t i = 0; i < sums.size(); ++i)
    mean[i] = static_cast<float>(sums[i] / static_cast<double>(done));
  return done;
}

void DenseTrainer::load_buffers(const Payload& values) {
  device_.upload(std::span<const float>(values.as<float>(network_.buffers().size())),
                 network_.buffers());
}

std::optional<Error> DenseTrainer::fault() {
  const std::optional<Exchange::Rejection> rejection = exchange_->rejection();
  if (!rejection) return std::nullopt;
  // Only the sum was checked. Replaying the step tells whose part spoilt it, at no cost until now.
  WorkItem work_item = computed_;
  if (rejection->pushes_since > 0) {
    work_item = {work_item.first - rejection->pushes_since * work_item.batches, work_item.batches};
  }
  prepare(work_item);
  differentiate(
      work_item, [](std::size_t) {}, [] { return true; });
  if (!std::isfinite(device_.squared_norm(exchange_->gradient()))) {
    throw non_finite_gradient(node_, options_.worker, node_.rank(), rejection->step);
  }
  return Error(fmt::format(
      "the summed gradient of worker {}'s group at step {} is not finite, and was not applied; "
      "lower --lr, or scale the data",
      options_.worker, rejection->step));
}

wire::Evaluation DenseTrainer::evaluate(wire::Evaluate::Rows rows, std::vector<double>& sums) {
  using Rows = wire::Evaluate::Rows;
  exchange_->peek();
  wire::Evaluation result{};
  if (rows == Rows::all) result.norms = measure(device_, exchange_->weights());
  if (rows == Rows::all || rows == Rows::one_batch)
    result.train = score(train_, rows == Rows::one_batch);
  std::optional<DataLoader>& held_out = rows == Rows::validation ? validation_ : test_;
  if (rows != Rows::one_batch && held_out) {
    Assessment assessment(options_.problem);
    result.test = score(*held_out, false, &assessment);
    sums = assessment.sums();
  }
  return result;
}

Score DenseTrainer::score(DataLoader& loader, bool one_batch, Assessment* assessment) {
  const std::size_t step = options_.batch_schedule.max_rows();
  for (std::size_t first = 0; first < loader.rows(); first += step) {
    throw_if_stopped(node_.stop_token());
    const Range rows{first, std::min(first + step, loader.rows())};
    network_.evaluate(exchange_->weights(), loader.in_order(rows));
    device_.submit();
    if (assessment != nullptr)
      assessment->add(device_, network_.outputs(), loader.targets_at(rows));
    if (one_batch || node_.interrupted()) break;
  }
  return take_score();
}

}  // namespace drover
