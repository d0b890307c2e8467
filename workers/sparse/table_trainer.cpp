#include "drover/workers/sparse/table_trainer.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace drover {
namespace {

BatchBounds bounds_for(const SharedSplits& data, std::size_t batch) {
  BatchBounds bounds;
  bounds.include(*data.train, std::max(batch, TableTrainer::kFewestToEvaluate));
  if (data.test) bounds.include(*data.test, TableTrainer::kFewestToEvaluate);
  if (data.validation) bounds.include(*data.validation, TableTrainer::kFewestToEvaluate);
  return bounds;
}

}  // namespace

TableTrainer::TableTrainer(const Node& node, Device& device, SharedSplits data, Options options,
                           TableClient& client)
    : node_(node),
      device_(device),
      options_(std::move(options)),
      client_(client),
      bounds_(bounds_for(data, options_.batch_schedule.batch)),
      train_(std::move(data.train), options_.problem),
      network_(device, options_.model, bounds_),
      current_{std::make_unique<KeyBatch>(device, options_.model, bounds_, client.shards())},
      next_{std::make_unique<KeyBatch>(device, options_.model, bounds_, client.shards())},
      host_weights_(bounds_.floats(options_.model)),
      host_gradient_(host_weights_.size()),
      weights_(device, host_weights_),
      gradient_(device, host_gradient_) {
  if (data.test) test_.emplace(std::move(data.test), options_.problem.without_class_weights());
  if (data.validation)
    validation_.emplace(std::move(data.validation), options_.problem.without_class_weights());
}

void TableTrainer::prepare(const WorkItem& work_item) {
  if (!next_.ticket) fetch(work_item.first, 0, next_);
  std::swap(current_, next_);
  if (options_.reads_ahead) fetch(work_item.end(), 1, next_);
}

void TableTrainer::fetch(std::int64_t index, std::int64_t pushes_first, Fetch& into) {
  const BatchSchedule& batch_schedule = options_.batch_schedule;
  train_.arrange(
      stream_key(options_.seed, Purpose::shuffle, options_.worker, batch_schedule.pass_of(index)));
  into.batch->assemble(train_.sample(batch_schedule.positions_of(index)));
  into.ticket = client_.pull(into.batch->keys(), pushes_first);
}

std::int64_t TableTrainer::await() {
  const std::optional<Ticket> pushed = std::exchange(pushed_, std::nullopt);
  const std::int64_t staleness = pushed ? client_.wait(*pushed) : 0;
  if (current_.ticket) rows_ = receive(current_);
  return staleness;
}

ConstFloats TableTrainer::receive(Fetch& fetch) {
  const Routes& keys = fetch.batch->keys();
  const std::size_t floats = keys.keys().size() * options_.model.width();
  client_.wait(std::exchange(fetch.ticket, std::nullopt).value(), keys, host_weights_);
  weights_.upload(floats);
  return weights_.on_device().first(floats);
}

void TableTrainer::compute(const WorkItem& work_item, const std::function<bool()>& go_on) {
  samples_ = options_.batch_schedule.samples_of(work_item);
  if (samples_ == 0) return;
  network_.differentiate(rows_, *current_.batch, samples_,
                         gradient_.on_device().first(rows_.size()));
  go_on();
}

void TableTrainer::push(bool /*more*/) {
  gradient_.download(rows_.size());
  const double squared_norm = device_.squared_norm(gradient_.on_device().first(rows_.size()));
  pushed_ = client_.push(current_.batch->keys(), host_gradient_, {samples_, squared_norm});
}

wire::Evaluation TableTrainer::evaluate(wire::Evaluate::Rows rows, std::vector<double>& sums) {
  using Rows = wire::Evaluate::Rows;
  wire::Evaluation result{};
  if (rows == Rows::all || rows == Rows::one_batch)
    result.train = score(train_, rows == Rows::one_batch);
  std::optional<Sampler>& held_out = rows == Rows::validation ? validation_ : test_;
  if (rows != Rows::one_batch && held_out) {
    Assessment assessment(options_.problem);
    result.test = score(*held_out, false, &assessment);
    sums = assessment.sums();
  }
  return result;
}

Score TableTrainer::score(Sampler& sampler, bool one_batch, Assessment* assessment) {
  sampler.arrange(std::nullopt);
  for (std::size_t first = 0; first < sampler.rows(); first += kFewestToEvaluate) {
    const SampledRows sampled =
        sampler.sample({first, std::min(first + kFewestToEvaluate, sampler.rows())});
    current_.batch->assemble(sampled);
    current_.ticket = client_.peek(current_.batch->keys());
    const ConstFloats outputs =
        network_.evaluate(receive(current_), *current_.batch, sampled.rows.size());
    if (assessment != nullptr) assessment->add(device_, outputs, sampled.own_targets());
    if (one_batch || node_.interrupted()) break;
  }
  return take_score();
}

}  // namespace drover
