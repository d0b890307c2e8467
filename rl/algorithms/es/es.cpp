// Evolution strategies (Salimans et al., 2017). In place of a trajectory, an actor plays two whole
// episodes with mirrored perturbations of the weights, and sends only their key and their returns.
#include <array>
#include <cstring>

#include "drover/core/error.h"
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/es/es_gradient.h"

namespace drover::rl {
namespace {

struct MirroredPair {
  std::uint64_t key;
  std::array<double, 2> returns;
  std::int64_t steps;
};

class PairCollector final : public Collector {
 public:
  PairCollector(Device& device, const Setup& setup)
      : device_(device),
        deviation_(setup.settings.noise),
        keys_(stream_key(setup.seed, Purpose::perturbations)),
        perturbed_(device, Model(setup.policy).size()) {}

  std::size_t most_bytes() const override { return sizeof(MirroredPair); }

  std::size_t collect(EnvRunner& runner, const Step& step, ConstFloats weights,
                      std::span<std::byte> message) override {
    MirroredPair pair{keys_.bits()};
    const Floats perturbed = perturbed_.span();
    for (std::size_t side = 0; side < 2; ++side) {
      device_.for_each(perturbed.size(),
                       PerturbKernel{weights.address(), perturbed.address(), pair.key,
                                     side == 0 ? deviation_ : -deviation_});
      const Episode episode = play_episodes(runner, 1, [&] { step(perturbed); }).front();
      pair.returns.at(side) = episode.total;
      pair.steps += episode.length;
    }
    std::memcpy(message.data(), &pair, sizeof pair);
    return sizeof pair;
  }

 private:
  Device& device_;
  float deviation_;
  Random keys_;
  DeviceArray<float> perturbed_;
};

class EsTrainer final : public Trainer {
 public:
  EsTrainer(Device& device, const Setup& setup)
      : device_(device), batch_(setup.batch), directions_(device, batch_) {}

  std::size_t room() const override { return batch_ - pairs_.size(); }
  void normalise(const Normalisation& /*normalisation*/) override {}

  std::int64_t add(std::span<std::byte> message, Range /*trajectories*/) override {
    if (message.size() != sizeof(MirroredPair))
      throw Error("a result has the wrong length; check that every rank runs the same drover");
    std::memcpy(&pairs_.emplace_back(), message.data(), message.size());
    return pairs_.back().steps;
  }

  void learn(Updater& updater, Lane& lane) override {
    std::vector<double> returns;
    for (const MirroredPair& pair : pairs_)
      returns.insert(returns.end(), pair.returns.begin(), pair.returns.end());
    const std::vector<float> ranks = centred_ranks(returns);
    directions_.clear();
    for (std::size_t i = 0; i < batch_; ++i)
      directions_.push({pairs_[i].key, ranks[2 * i] - ranks[2 * i + 1]});
    upload_all(lane, directions_);
    updater.update([&](Floats gradient, const Sequential::Finished& /*finished*/) {
      device_.for_each(gradient.size(), EsGradientKernel{directions_.on_device().address(), batch_,
                                                         gradient.address()});
    });
  }

  /// There is no value. The gap between a pair's returns stands for its error, which Oort prizes.
  std::span<const Losses<float>> conclude() override {
    losses_.clear();
    for (const MirroredPair& pair : pairs_) {
      const auto [plus, minus] = pair.returns;
      losses_.push_back({static_cast<float>(-plus - minus),
                         static_cast<float>((plus - minus) * (plus - minus) / 2)});
    }
    pairs_.clear();
    return losses_;
  }

 private:
  Device& device_;
  std::size_t batch_;
  std::vector<MirroredPair> pairs_;
  Staged<Direction> directions_;
  std::vector<Losses<float>> losses_;
};

}  // namespace

Algorithm evolution_strategies() {
  return {.loss = "es",
          .flow = Flow::on_policy,
          .defaults = [](const Spaces& spaces) -> Defaults {
            return {{"batch", "16"},
                    {"noise", "0.02"},
                    {"lr", "0.01"},
                    {"l2", "0.005"},
                    {"clip-norm", "0"},
                    {"value-network", "shared"},
                    {"env-steps", spaces.frame.is_image ? "100000000" : "10000000"}};
          },
          .cost = [](const Setup&) { return Cost(); },
          .make_trainer = make_trainer<EsTrainer>,
          .make_collector = [](Device& device, const Setup& setup) -> std::unique_ptr<Collector> {
            return std::make_unique<PairCollector>(device, setup);
          },
          .greedy = true,
          .whole_episodes = true};
}

}  // namespace drover::rl
