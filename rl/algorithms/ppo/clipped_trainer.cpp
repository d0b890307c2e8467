#include "drover/rl/algorithms/ppo/clipped_trainer.h"

#include <algorithm>

#include "drover/rl/algorithms/ppo/clipped_loss.h"

namespace drover::rl {
namespace {

/// How a batch is cut up for one pass.
struct Cut {
  explicit Cut(const Setup& setup)
      : length(setup.rollout.state_size > 0 ? setup.rollout.steps : 1),
        sequences(setup.batch_form().transitions() / length),
        minibatches(std::min(sequences, ceil_div(sequences * length, setup.settings.minibatch))) {}

  std::size_t length, sequences, minibatches;
};

}  // namespace

Cost ClippedTrainer::cost(const Setup& setup) {
  const Cut cut(setup);
  return {setup.settings.epochs * cut.minibatches,
          std::max(ceil_div(cut.sequences, cut.minibatches) * cut.length, setup.rollout.steps + 1)};
}

ClippedTrainer::ClippedTrainer(Device& device, const Setup& setup)
    : TrajectoryTrainer(device, setup, cost(setup).rows),
      random_(stream_key(setup.seed, Purpose::minibatches)),
      shuffled_(device, setup.rollout, setup.settings.epochs * Cut(setup).sequences,
                Cut(setup).length),
      transitions_(device, setup.settings.epochs * batch_.form().transitions()),
      targets_(device, batch_.form().transitions()),
      moments_(device, 2),
      losses_(device, batch_.form().transitions()) {
  for (std::size_t t = 0; t < batch_.form().transitions(); t += shuffled_.length())
    order_.push_back(t);
}

void ClippedTrainer::learn(Updater& updater, Lane& lane) {
  shuffle();
  upload_all(lane, shuffled_, transitions_);
  begin(updater.weights(), lane);

  const std::size_t steps = setup_.rollout.steps;
  const std::size_t at_once = network_.max_rows() / (steps + 1);
  for (std::size_t first = 0; first < setup_.batch; first += at_once) {
    const Range some{first, std::min(setup_.batch, first + at_once)};
    find_targets_(look(updater.weights(), some), some.size(),
                  targets_.span().address() + first * steps);
  }

  const Cut cut(setup_);
  for (std::size_t first = 0; first < shuffled_.size(); first += cut.sequences) {
    for (std::size_t index = 0; index < cut.minibatches; ++index) {
      const Range part = even_part(cut.sequences, cut.minibatches, index);
      descend(updater, {first + part.begin, first + part.end});
    }
  }
  lane.follow();
  losses_.download(lane, losses_.all());
}

void ClippedTrainer::shuffle() {
  shuffled_.clear();
  transitions_.clear();
  for (std::size_t epoch = 0; epoch < setup_.settings.epochs; ++epoch) {
    random_.shuffle(std::span(order_));
    for (const std::uint32_t first : order_) {
      shuffled_.add(batch_.observations, first + first / setup_.rollout.steps);
      for (std::size_t t = 0; t < shuffled_.length(); ++t) transitions_.push(first + t);
    }
  }
}

void ClippedTrainer::descend(Updater& updater, Range sequences) {
  const Hyperparameters& settings = setup_.settings;
  const std::size_t rows = sequences.size() * shuffled_.length();
  const Minibatch minibatch{
      transitions_.on_device().address() + sequences.begin * shuffled_.length(), rows,
      targets_.span().address(), moments_.span().address()};
  const ConstFloats outputs =
      network_.look(updater.weights(), shuffled_.part(batch_.frames, sequences));
  device_.for_each_row(1, rows, AdvantageMomentsKernel{minibatch});
  device_.for_each(
      rows, ClippedLossKernel{minibatch, outputs.address(), batch_.actions.on_device().address(),
                              batch_.log_mus.on_device().address(), network_.layout(),
                              settings.clip_range, settings.baseline_cost, settings.entropy_cost,
                              1 / static_cast<float>(rows * setup_.learners),
                              network_.output_grad().address(), losses_.on_device().address()});
  updater.descend(network_);
}

std::span<const Losses<float>> ClippedTrainer::conclude() {
  batch_.clear();
  sums_.assign(setup_.batch, {});
  for (std::size_t t = 0; t < losses_.host().size(); ++t)
    sums_[t / setup_.rollout.steps] += losses_.host()[t];
  return sums_;
}

}  // namespace drover::rl
