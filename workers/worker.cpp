#include "drover/workers/worker.h"

#include <algorithm>
#include <utility>

namespace drover {
namespace {

/// How long the worker at fault is given to name itself.
constexpr Seconds kTimeToConfess = 5;

}  // namespace

Worker::Worker(Node& node, Learner& learner, int number, Seconds report_period)
    : node_(node),
      learner_(learner),
      number_(number),
      report_period_(report_period),
      orders_(node, Channel::worker) {}

void Worker::run() {
  while (true) {
    // Otherwise there is no deadline: the coordinator has one for whatever it is waiting for.
    const auto order = orders_.receive(fault_ ? node_.clock().now() + kTimeToConfess : kNever);
    if (!order) throw Error(*fault_);
    if (order->is<wire::Dismiss>()) return;
    if (order->is<wire::Evaluate>()) {
      evaluate(order->as<wire::Evaluate>().rows);
    } else if (order->is<wire::SaveResidual>()) {
      node_.send(kCoordinatorRank, wire::Residual{},
                 node_.transport().copy_of(learner_.residual()));
    } else if (order->is<wire::LoadResidual>()) {
      std::ranges::copy(order->payload.as<float>(learner_.residual().size()),
                        learner_.residual().begin());
      node_.send(kCoordinatorRank, wire::Residual{});
    } else {
      grant_ = order->as<wire::Grant>();
      train();
    }
  }
}

void Worker::evaluate(wire::Evaluate::Rows rows) {
  Ranking ranking;
  wire::Evaluation result = learner_.evaluate(rows, ranking);
  result.worker = number_;
  node_.send(kCoordinatorRank, result, node_.transport().copy_of(ranking.bins()));
}

void Worker::train() {
  report_start_ = node_.clock().now();
  learner_.begin();
  for (bool more = true; more;) {
    const Stint stint{batches_, grant_.local_steps,
                      pushes_ + 1 == grant_.pushes ? grant_.rows_cut : 0};
    learner_.prepare(stint);
    await();
    if (node_.clock().now() - report_start_ >= report_period_) report();

    learner_.compute(stint);

    while (const auto order = orders_.try_receive()) grant_ = order->as<wire::Grant>();
    batches_ = stint.end();
    more = ++pushes_ < grant_.pushes;
    learner_.push(more);
  }
  await();
  report();
}

void Worker::await() {
  const Seconds start = node_.clock().now();
  const std::int64_t staleness = learner_.await();
  report_.wait_seconds += node_.clock().now() - start;
  report_.staleness_sum += staleness;
  report_.staleness_max = std::max(report_.staleness_max, staleness);
}

void Worker::report() {
  // After a fault, this worker goes on so as not to block its group, but vouches for no more
  // pushes.
  if (fault_ || (fault_ = learner_.fault())) return;
  report_.worker = number_;
  report_.pushes = pushes_;
  report_.score = learner_.take_score();
  report_.traffic = learner_.take_traffic();
  const Seconds now = node_.clock().now();
  report_.compute_seconds = now - std::exchange(report_start_, now) - report_.wait_seconds;
  node_.send(kCoordinatorRank, std::exchange(report_, {}));
}

}  // namespace drover
