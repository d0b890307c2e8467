// DQN as in Ape-X (Horgan et al., 2018): many actors fill prioritised replay buffers.
#include <algorithm>
#include <cmath>

#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/dqn/replay.h"
#include "drover/workers/nn/layer_kernels.h"

namespace drover::rl {
namespace {

/// The trajectories that hold a learner's share of some steps, and at least a batch.
std::size_t share_of(std::size_t steps, const Setup& setup) {
  return std::max(setup.batch, ceil_div(steps, setup.rollout.steps * setup.learners));
}

Rollout::Form replay_form(const Setup& setup) {
  return {setup.rollout.spaces, share_of(setup.settings.replay_size, setup), setup.rollout.steps};
}

/// Each batch of new trajectories pays for a fixed number of updates. Their minibatches are drawn
/// together, so the device is waited for only once, to give their priorities.
class DqnTrainer final : public Trainer {
 public:
  static Cost cost(const Setup& setup) {
    const Hyperparameters& h = setup.settings;
    const double replayed = h.replay_ratio * static_cast<double>(setup.batch_form().transitions());
    return {std::max<std::size_t>(1, std::llround(replayed / static_cast<double>(h.minibatch))),
            h.minibatch, Replay::bytes_for(replay_form(setup))};
  }

  DqnTrainer(Device& device, const Setup& setup)
      : device_(device),
        setup_(setup),
        rows_(setup.settings.minibatch),
        random_(stream_key(setup.seed, Purpose::minibatches)),
        replay_({replay_form(setup), setup.settings.gamma, setup.settings.n_step}),
        room_(share_of(std::min(setup.settings.replay_start, setup.settings.replay_size), setup)),
        network_(device, setup.rollout.spaces, setup.policy, rows_),
        drawn_(device, setup.rollout, cost(setup).updates * rows_),
        errors_(device, cost(setup).updates * rows_),
        target_(device, network_.model().size()),
        next_outputs_(device, 2 * rows_ * network_.layout().outputs()) {}

  std::size_t room() const override { return room_ - added_; }

  std::int64_t add(std::span<std::byte> message, Range trajectories) override {
    replay_.add({setup_.rollout, message}, trajectories);
    added_ += trajectories.size();
    return static_cast<std::int64_t>(trajectories.size() * setup_.rollout.steps);
  }

  void normalise(const Normalisation& normalisation) override {
    network_.normalise(normalisation.buffers);
    setup_.rewards.normaliser = normalisation.reward_factor;
  }

  void learn(Updater& updater, Lane& lane) override {
    drawn_.clear();
    while (drawn_.steps.size() < errors_.host().size())
      replay_.draw(rows_, setup_.rewards, random_, drawn_);
    upload_all(lane, drawn_.frames, drawn_.before, drawn_.after, drawn_.steps);
    for (std::size_t first = 0; first < drawn_.steps.size(); first += rows_)
      descend(updater, {first, first + rows_});
    lane.follow();
    errors_.download(lane, errors_.all());
  }

  /// The new trajectories have no losses of their own yet, so each gets the mean of those replayed.
  std::span<const Losses<float>> conclude() override {
    float squares = 0;
    for (std::size_t i = 0; i < drawn_.transitions.size(); ++i) {
      replay_.set_error(drawn_.transitions[i], errors_.host()[i]);
      squares += errors_.host()[i] * errors_.host()[i];
    }
    const float mean = squares / 2 / static_cast<float>(drawn_.transitions.size());
    losses_.assign(std::exchange(added_, 0),
                   {.baseline = mean * static_cast<float>(setup_.rollout.steps)});
    room_ = setup_.batch;
    return losses_;
  }

 private:
  void descend(Updater& updater, Range rows) {
    const ConstFloats online = updater.weights();
    if (updates_++ % setup_.settings.target_every == 0) copy(online, target_.span());

    const std::size_t size = next_outputs_.span().size() / 2;
    const Floats next_online = next_outputs_.span().first(size);
    const Floats next_target = next_outputs_.span().subspan(size, size);
    const Observed after = drawn_.after.part(drawn_.frames, rows);
    copy(network_.look(target_.span(), after), next_target);
    copy(network_.look(online, after), next_online);
    const ConstFloats outputs = network_.look(online, drawn_.before.part(drawn_.frames, rows));
    device_.for_each(
        rows_,
        DoubleQKernel{rows.of(drawn_.steps.on_device()).address(), outputs.address(),
                      next_online.address(), next_target.address(), setup_.rollout.spaces.choices,
                      1 / static_cast<float>(rows_ * setup_.learners),
                      network_.output_grad().address(), rows.of(errors_.on_device()).address()});
    updater.descend(network_);
  }

  void copy(ConstFloats from, Floats to) {
    device_.for_each(1, to.size(), layers::CopyColumns{from.address(), 0, to.address(), 0});
  }

  Device& device_;
  Setup setup_;
  std::size_t rows_;
  Random random_;
  Replay replay_;
  std::size_t room_;  // At first, it is what the buffer needs before it is drawn from.
  std::size_t added_ = 0;
  PolicyNetwork network_;
  ReplayBatch drawn_;
  PinnedArray<float> errors_;
  DeviceArray<float> target_, next_outputs_;
  std::size_t updates_ = 0;
  std::vector<Losses<float>> losses_;
};

Defaults dqn_defaults(const Spaces& spaces) {
  Defaults usual{{"unroll", "16"},          {"batch", "8"},           {"minibatch", "128"},
                 {"replay-size", "100000"}, {"replay-start", "2000"}, {"replay-ratio", "16"},
                 {"n-step", "3"},           {"target-every", "50"},   {"exploration", "0.4"},
                 {"lr", "0.002"},           {"clip-norm", "10"},      {"value-network", "shared"}};
  if (!spaces.frame.is_image) return overriding(usual, {{"model", "mlp:128,128"}});
  return overriding(usual, {{"unroll", "32"},
                            {"minibatch", "64"},
                            {"replay-ratio", "4"},
                            {"target-every", "200"},
                            {"lr", "0.00025"}});
}

}  // namespace

Algorithm dqn() {
  return {.loss = "double-q",
          .flow = Flow::streaming,
          .defaults = dqn_defaults,
          .cost = DqnTrainer::cost,
          .make_trainer = make_trainer<DqnTrainer>,
          .greedy = true,
          .replays = true};
}

}  // namespace drover::rl
