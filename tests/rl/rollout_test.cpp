#include <doctest/doctest.h>

#include <deque>
#include <map>

#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/server.h"
#include "drover/rl/actor_learner/actor.h"
#include "drover/rl/actor_learner/batch.h"
#include "drover/rl/actor_learner/credits.h"
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/dqn/replay.h"
#include "drover/rl/policy/policy.h"

#include "simulation/virtual_clock.h"
#include "support/arrays.h"
#include "support/cluster.h"

namespace drover::test {
namespace {

using Observation = std::vector<int>;

/// Screens of one grey, with endings of every kind. It stacks their frames the plain way.
class Numbered final : public rl::Environments {
 public:
  struct Step {
    Observation seen;
    Observation final;  // Empty unless it was truncated.
    float reward;
    rl::Ending ending;
  };
  using Log = std::vector<std::vector<Step>>;  // By environment.

  Numbered(Log& log, std::uint64_t seed) : log_(log), random_(seed), stacks_(log.size()) {}

  const rl::Spaces& spaces() const override { return spaces_; }
  rl::Picture picture() override { return {}; }
  double natural_rate() const override { return 1; }

  void reset(std::span<std::byte> frames) override {
    for (std::size_t i = 0; i < log_.size(); ++i) stacks_[i].assign(4, show(i, frames));
  }

  void step(std::span<const float> /*actions*/, const rl::Outcomes& out) override {
    for (std::size_t i = 0; i < log_.size(); ++i) {
      const std::size_t draw = random_.below(9);
      const rl::Ending ending = out.endings[i] =
          draw < 4 ? static_cast<rl::Ending>(draw) : rl::Ending::none;
      Observation& stack = stacks_[i];
      Step& step = log_[i].emplace_back(
          Step{stack, {}, out.rewards[i] = static_cast<float>(random_.normal()), ending});
      stack.erase(stack.begin());
      stack.push_back(show(i, ending == rl::Ending::truncated ? out.final_frames : out.frames));
      if (ending == rl::Ending::truncated) step.final = stack;
      if (rl::resets(ending)) stack.assign(4, show(i, out.frames));
    }
  }

 private:
  int show(std::size_t index, std::span<std::byte> frames) {
    const auto grey = static_cast<int>(random_.below(256));
    std::ranges::fill(frames.subspan(index * spaces_.frame_bytes(), spaces_.frame_bytes()),
                      static_cast<std::byte>(grey));
    return grey;
  }

  rl::Spaces spaces_ = rl::Spaces::screen(3, 2);
  Log& log_;
  Random random_;
  std::vector<Observation> stacks_;
};

/// The rollouts of a real actor, whose weights are zero.
std::vector<std::vector<std::byte>> play(const rl::Rollout::Form& form, Numbered::Log& log,
                                         std::uint64_t seed) {
  constexpr std::size_t kRollouts = 3;
  const Architecture architecture = rl::design_policy({"mlp:4"}, form.spaces);
  const Sharding sharding(Model(architecture).size(), {0});
  std::vector<std::vector<std::byte>> rollouts;
  VirtualClock clock(seed);
  const auto errors = run_nodes(clock, {}, [&](Node& node) {
    const std::span window(
        reinterpret_cast<float*>(node.open_window(sharding.size() * sizeof(float)).data()),
        sharding.size());
    const Server server(
        node, {0, {0}, {}, Groups::alone(1)},
        std::make_unique<DenseStore>(node, DenseStore::Options{0, sharding, {}, Groups::alone(1)}));
    Mailbox learner(node, Channel::learner);
    const auto device = make_device();
    rl::Actor actor(node, *device, std::make_unique<Numbered>(log, seed), window,
                    {{0, sharding},
                     rl::impala(),
                     {.policy = architecture, .rollout = form, .seed = seed},
                     kNever});
    const auto collect = [&] {
      node.send(0, wire::Play{});
      while (rollouts.size() < kRollouts) {
        node.send(0, wire::Credit{});
        const std::optional<Message> played = learner.receive(kNever);
        rollouts.emplace_back(played->payload.bytes().begin(), played->payload.bytes().end());
      }
      node.send(0, wire::Retire{});
    };
    node.run({[&] { actor.run(); }, collect});
  });
  REQUIRE(!errors[0]);
  return rollouts;
}

/// What the learner's network is given, read back through an identity.
std::vector<Observation> observations_of(Device& device, const rl::Staged<std::byte>& frames,
                                         const rl::Sequences& chosen) {
  if (chosen.size() == 0) return {};
  rl::PolicyNetwork network(device, rl::Spaces::screen(3, 2), {{36}, {"dense:4"}, {}, false},
                            chosen.size() * chosen.length());
  std::vector<float> identity(network.model().size());
  for (std::size_t i = 0; i < 4; ++i) identity[5 * i] = 255;
  const std::vector<float> greys = to_host(
      device,
      network.look(to_device(device, identity).span(), chosen.part(frames, {0, chosen.size()})));
  std::vector<Observation> all(greys.size() / 4);
  for (std::size_t i = 0; i < greys.size(); ++i)
    all[i / 4].push_back(static_cast<int>(std::lround(greys[i])));
  return all;
}

}  // namespace

TEST_CASE("a learner rebuilds every observation from frames that were sent once" *
          doctest::test_suite("device")) {
  const auto device = make_device();
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    const rl::Rollout::Form form{rl::Spaces::screen(3, 2), 2 + seed % 3, 1 + seed % 7};
    Numbered::Log log(form.trajectories);
    std::vector<std::vector<std::byte>> rollouts = play(form, log, seed);

    // Parts of two rollouts, so that nothing lies where it did.
    rl::TrajectoryBatch batch(*device, form);
    batch.add({form, rollouts[1]}, {1, form.trajectories}, {1, 0.5});
    batch.add({form, rollouts[0]}, {0, 1}, {1, 0.5});
    CHECK(batch.room() == 0);
    const auto lane = device->lane();
    batch.upload(*lane);

    std::vector<Observation> seen;
    std::vector<float> rewards;
    std::map<std::uint32_t, Observation> finals;
    for (std::size_t i = 1; i <= form.trajectories; ++i) {
      const std::span steps = std::span(log[i % form.trajectories])
                                  .subspan(i < form.trajectories ? form.steps : 0, form.steps + 1);
      for (const Numbered::Step& step : steps) seen.push_back(step.seen);
      for (const Numbered::Step& step : steps.first(form.steps)) {
        if (!step.final.empty()) finals[rewards.size()] = step.final;
        rewards.push_back(std::clamp(step.reward, -1.0F, 1.0F) / 2);
      }
    }
    CHECK(observations_of(*device, batch.frames, batch.observations) == seen);
    CHECK(to_host(*device, batch.rewards.on_device()) == rewards);

    std::vector<std::uint32_t> places(batch.final_transitions.size());
    device->download(batch.final_transitions.on_device(), std::span(places));
    const std::vector<Observation> rebuilt =
        observations_of(*device, batch.frames, batch.final_observations);
    REQUIRE(places.size() == finals.size());
    for (std::size_t i = 0; i < places.size(); ++i) CHECK(rebuilt[i] == finals[places[i]]);
  }
}

TEST_CASE("replay gives each transition's observations and its n-step reward, as its ring turns" *
          doctest::test_suite("device")) {
  const auto device = make_device();
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    const rl::Rollout::Form form{rl::Spaces::screen(3, 2), 2, 2 + seed % 7};
    Numbered::Log log(form.trajectories);
    rl::Replay replay({form, 0.5, 3});
    for (std::vector<std::byte>& rollout : play(form, log, seed))
      replay.add({form, rollout}, {0, 2});

    // With equal priorities, each is drawn once, and in order.
    rl::ReplayBatch drawn(*device, form, form.transitions());
    Random random(seed);
    replay.draw(form.transitions(), {}, random, drawn);
    const auto lane = device->lane();
    rl::upload_all(*lane, drawn.frames, drawn.before, drawn.after);
    const std::vector<Observation> before = observations_of(*device, drawn.frames, drawn.before);
    const std::vector<Observation> after = observations_of(*device, drawn.frames, drawn.after);

    for (std::size_t t = 0; t < form.transitions(); ++t) {
      const std::span steps =
          std::span(log[t / form.steps]).subspan(2 * form.steps + t % form.steps);
      const std::size_t most = std::min<std::size_t>(3, form.steps - t % form.steps);
      std::size_t n = 0;
      double reward = 0;
      for (; n < most && (n == 0 || steps[n - 1].ending == rl::Ending::none); ++n)
        reward += std::pow(0.5, n) * steps[n].reward;
      const Numbered::Step& last = steps[n - 1];
      const bool goes_on = last.ending == rl::Ending::none || last.ending == rl::Ending::truncated;

      CHECK(before[t] == steps.front().seen);
      CHECK(drawn.steps.host()[t].reward == doctest::Approx(reward));
      CHECK(drawn.steps.host()[t].discount == (goes_on ? std::pow(0.5, n) : 0));
      if (!last.final.empty()) CHECK(after[t] == last.final);
      if (last.ending == rl::Ending::none && n < steps.size()) CHECK(after[t] == steps[n].seen);
    }
  }
}

TEST_CASE("replay draws by priority, and its weights undo that" * doctest::test_suite("rl")) {
  const rl::Rollout::Form form{rl::Spaces::screen(3, 2), 1, 3};
  Numbered::Log log(1);
  rl::Replay replay({form, 1, 1});
  replay.add({form, play(form, log, 1).front()}, {0, 1});
  const std::array errors{1.0F, -32.0F, 243.0F};  // To the power 0.6, they are 1, 8 and 27.
  for (std::size_t t = 0; t < errors.size(); ++t) replay.set_error(t, errors.at(t));

  const auto device = make_device();
  rl::ReplayBatch drawn(*device, form, 360);
  Random random(1);
  replay.draw(360, {}, random, drawn);
  for (const auto& [t, count] : {std::pair(0U, 10), {1U, 80}, {2U, 270}})
    CHECK(std::abs(std::ranges::count(drawn.transitions, t) - count) <= 1);
  CHECK(drawn.steps.host().front().weight == 1);
  CHECK(drawn.steps.host().back().weight == doctest::Approx(std::pow(27, -0.4)).epsilon(1e-3));
}

TEST_CASE("a rollout of the wrong length, or with an unknown action, is refused" *
          doctest::test_suite("rl")) {
  const rl::Rollout::Form form{rl::Spaces::screen(3, 2), 2, 2};
  Numbered::Log log(2);
  std::vector<std::byte> bytes = play(form, log, 1).front();
  const auto device = make_device();
  rl::TrajectoryBatch batch(*device, form);
  CHECK_THROWS_AS(batch.add({form, std::span(bytes).first(bytes.size() - 1)}, {0, 2}, {}), Error);
  rl::Rollout(form, bytes).actions[3] = 2;
  CHECK_THROWS_AS(batch.add({form, bytes}, {0, 2}, {}), Error);
}

TEST_CASE("credits are bounded, and actors take turns at those that are out" *
          doctest::test_suite("rl")) {
  std::deque<int> out;
  rl::Credits credits(3, 2, [&](int actor) { out.push_back(actor); });
  while (credits.widen()) {
  }
  CHECK(out == std::deque{0, 1, 2, 0, 1, 2});
  std::vector<int> used;
  for (int rollout = 0; rollout < 12; ++rollout) {
    if (rollout < 5) credits.narrow();
    used.push_back(out.front());
    out.pop_front();
    credits.give_back(used.back());
  }
  CHECK(out.size() == 1);
  CHECK(used == std::vector{0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2});
}

}  // namespace drover::test
