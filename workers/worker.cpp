#include "drover/workers/worker.h"

#include <algorithm>
#include <utility>

namespace drover {
namespace {

/// How long the worker at fault is given to name itself.
constexpr Seconds kTimeToConfess = 5;

}  // namespace

Worker::Worker(Node& node, Trainer& trainer, Options options)
    : node_(node),
      clock_(node.clock()),
      trainer_(&trainer),
      options_(std::move(options)),
      orders_(node, Channel::worker),
      brake_(clock_, options_.slowdowns) {}

void Worker::run() {
  while (true) {
    std::optional<Message> order = std::exchange(verdict_, std::nullopt);
    // Otherwise there is no deadline: the coordinator has one for whatever it is waiting for.
    if (!order) order = orders_.receive(fault_ ? clock_.now() + kTimeToConfess : kNever);
    if (!order) throw Error(*fault_);
    if (order->is<wire::Dismiss>()) return;
    if (!std::exchange(started_, true)) brake_.start();
    obey(*order);
  }
}

void Worker::obey(const Message& order) {
  if (order.is<wire::Grant>()) {
    grant_ = order.as<wire::Grant>();
    train();
  } else if (order.is<wire::Turn>()) {
    take_turn(order.as<wire::Turn>());
  } else if (order.is<wire::Deliver>()) {
    deliver(order.as<wire::Deliver>());
  } else if (order.is<wire::Discard>()) {
    trainer_->discard();
  } else if (order.is<wire::TakeOver>()) {
    trainer_ = &options_.take_over(order.payload.as<int>());
    node_.send(kCoordinatorRank, wire::TookOver{options_.number});
  } else if (order.is<wire::SaveOwnArray>()) {
    const std::vector<float> values = trainer_->own_array(order.as<wire::SaveOwnArray>().array);
    node_.send(kCoordinatorRank, wire::OwnArray{}, node_.transport().copy_of(std::span(values)));
  } else if (order.is<wire::LoadOwnArray>()) {
    trainer_->load_own_array(order.as<wire::LoadOwnArray>().array, order.payload);
    node_.send(kCoordinatorRank, wire::OwnArray{});
  } else if (order.is<wire::MeasureBuffers>()) {
    std::vector<float> mean;
    const std::size_t rows = trainer_->measure_buffers(order.as<wire::MeasureBuffers>().rows, mean);
    node_.send(kCoordinatorRank, wire::Buffers{options_.number, rows},
               node_.transport().copy_of(std::span(mean)));
  } else if (order.is<wire::LoadBuffers>()) {
    trainer_->load_buffers(order.payload);
    node_.send(kCoordinatorRank, wire::Buffers{options_.number});
  } else {
    evaluate(order.as<wire::Evaluate>().rows);
  }
}

void Worker::evaluate(wire::Evaluate::Rows rows) {
  std::vector<double> sums;
  wire::Evaluation result = trainer_->evaluate(rows, sums);
  result.worker = options_.number;
  node_.send(kCoordinatorRank, result, node_.transport().copy_of(std::span<const double>(sums)));
}

void Worker::train() {
  report_start_ = clock_.now();
  trainer_->begin();
  for (bool more = true; more;) {
    const WorkItem work_item{batches_, grant_.local_steps,
                             pushes_ + 1 == grant_.pushes ? grant_.rows_cut : 0};
    brake_.begin_step();
    trainer_->prepare(work_item);
    report_.wait_seconds += trainer_->start_early(work_item);
    await();
    if (clock_.now() - report_start_ >= options_.report_period) report();

    trainer_->compute(work_item, [this] { return brake_.end_step(), true; });
    while (const auto order = orders_.try_receive()) grant_ = order->as<wire::Grant>();
    batches_ = work_item.end();
    more = pushes_ + 1 < grant_.pushes;
    push(more);
  }
  await();
  report();
}

void Worker::take_turn(const wire::Turn& turn) {
  const Seconds start = clock_.now();
  trainer_->begin();
  brake_.begin_step();
  trainer_->prepare(turn.work_item);
  trainer_->await();
  wire::Finished finished{options_.number, turn.work_item.client, clock_.now() - start};

  // A group's members must make the same calls, so one cannot stop short by itself.
  const bool may_stop = !options_.grouped && options_.pending == nullptr;
  std::int64_t batches = 0;
  trainer_->compute(turn.work_item, [&] {
    brake_.end_step();
    ++batches;
    if (may_stop && !verdict_) verdict_ = orders_.try_receive();
    return !verdict_ || !verdict_->is<wire::Discard>();
  });
  if (options_.pending != nullptr) options_.pending->add(turn.slot, turn.share);

  finished.score = trainer_->take_score();
  finished.compute_seconds = clock_.now() - start - finished.read_seconds;
  if (batches > 0)
    finished.share_done =
        static_cast<double>(batches) / static_cast<double>(turn.work_item.batches);
  node_.send(kCoordinatorRank, finished);
}

void Worker::deliver(const wire::Deliver& order) {
  report_start_ = clock_.now();
  if (options_.pending != nullptr) {
    options_.pending->push(order.slot, order.samples, order.version);
    ++pushes_;
  } else {
    push(false);
  }
  await();
  report();
}

void Worker::push(bool more) {
  const Seconds start = clock_.now();
  trainer_->push(more);
  ++pushes_;
  if (options_.grouped) report_.wait_seconds += clock_.now() - start;
}

void Worker::await() {
  const Seconds start = clock_.now();
  const std::int64_t staleness = trainer_->await();
  report_.wait_seconds += clock_.now() - start;
  report_.staleness_sum += staleness;
  report_.staleness_max = std::max(report_.staleness_max, staleness);
}

void Worker::report() {
  // After a fault, this worker goes on so as not to block its group, but vouches for no more
  // pushes.
  if (fault_ || (fault_ = trainer_->fault())) return;
  report_.worker = options_.number;
  report_.pushes = pushes_;
  report_.score = trainer_->take_score();
  report_.traffic = trainer_->take_traffic();
  const Seconds now = clock_.now();
  report_.compute_seconds = now - std::exchange(report_start_, now) - report_.wait_seconds;
  node_.send(kCoordinatorRank, std::exchange(report_, {}));
}

}  // namespace drover
