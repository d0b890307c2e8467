#include "drover/workers/worker.h"

#include <algorithm>
#include <utility>

namespace drover {
namespace {

constexpr int kCoordinator = 0;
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
      wire::Evaluation result = learner_.evaluate(order->as<wire::Evaluate>().rows);
      result.worker = number_;
      node_.send(kCoordinator, result);
    } else {
      grant_ = order->as<wire::Grant>();
      train();
    }
  }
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
  const Seconds now = node_.clock().now();
  report_.compute_seconds = now - std::exchange(report_start_, now) - report_.wait_seconds;
  node_.send(kCoordinator, std::exchange(report_, {}));
}

}  // namespace drover
