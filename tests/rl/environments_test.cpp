#include <doctest/doctest.h>

#include <algorithm>

#include "drover/core/arithmetic.h"
#include "drover/rl/envs/cartpole.h"
#include "drover/rl/envs/shrinker.h"

#include "support/vectors.h"

namespace drover::test {
namespace {

/// Everything that some environments did.
struct Record {
  std::vector<std::vector<std::byte>> frames;
  std::vector<float> rewards;
  std::vector<rl::Ending> endings;
  bool operator==(const Record&) const = default;
};

/// With `action` negative, it plays at random.
Record play(const std::string& name, std::uint64_t seed, int steps, float action = -1) {
  constexpr std::size_t kCount = 3;
  const auto environments = rl::make_environments({.name = name, .count = kCount, .seed = seed});
  const rl::Spaces& spaces = environments->spaces();
  const std::vector untouched(kCount * spaces.frame_bytes(), std::byte{0xfe});
  std::vector<std::byte> frames = untouched;
  std::vector<float> actions(kCount * spaces.action_size());
  std::vector<float> rewards(kCount);
  std::vector<rl::Ending> endings(kCount);
  environments->reset(frames);

  Record record{{frames}};
  Random random(7);
  for (int step = 0; step < steps; ++step) {
    for (std::size_t i = 0; i < actions.size(); ++i) {
      const std::size_t axis = i % spaces.action_size();
      actions[i] = static_cast<float>(action >= 0 ? action
                                      : spaces.discrete()
                                          ? static_cast<double>(random.below(spaces.choices))
                                          : random.uniform(spaces.low[axis], spaces.high[axis]));
    }
    std::vector<std::byte> finals = frames = untouched;
    environments->step(actions, {frames, rewards, endings, finals});
    for (std::size_t i = 0; i < kCount; ++i) {
      const auto written = [&](const std::vector<std::byte>& all) {
        return !std::equal(untouched.begin(), untouched.begin() + std::ssize(untouched) / kCount,
                           &all[i * spaces.frame_bytes()]);
      };
      REQUIRE(written(frames));
      REQUIRE(written(finals) == (endings[i] == rl::Ending::truncated));
    }
    if (step < 100) record.frames.push_back(frames);
    record.rewards.insert(record.rewards.end(), rewards.begin(), rewards.end());
    record.endings.insert(record.endings.end(), endings.begin(), endings.end());
  }
  return record;
}

void check_conforms(const std::string& name, int steps) {
  CAPTURE(name);
  const Record record = play(name, 1, steps);
  CHECK(record == play(name, 1, steps));
  CHECK(record.frames != play(name, 2, 100).frames);
  CHECK(all_finite(record.rewards));
  CHECK(std::ranges::count_if(record.endings, rl::resets) > 0);
  const std::vector<std::byte>& frames = record.frames.back();
  CHECK(!std::equal(frames.begin(), frames.begin() + std::ssize(frames) / 3,
                    frames.begin() + std::ssize(frames) / 3));
}

}  // namespace

TEST_CASE("cartpole steps as Gymnasium's does" * doctest::test_suite("vectors")) {
  Random unused(0);
  const nlohmann::json vectors = load_vectors("cartpole.json");
  for (const nlohmann::json& c : vectors["cases"]) {
    std::array<double, 4> from = c["start"];
    for (std::size_t step = 0; step < c["actions"].size(); ++step) {
      rl::CartPole game({from[0], from[1], from[2], from[3]}, static_cast<int>(step));
      const float action = c["actions"][step];
      const rl::Result result = game.step(&action, unused);
      from = c["states"][step];
      const std::array got{game.state().x, game.state().x_dot, game.state().theta,
                           game.state().theta_dot};
      for (std::size_t i = 0; i < got.size(); ++i)
        REQUIRE(got[i] == doctest::Approx(from[i]).epsilon(1e-12));
      REQUIRE(result.reward == c["rewards"][step]);
      const bool last = step + 1 == c["actions"].size();
      REQUIRE(result.ending ==
              (last ? rl::ending_of(c["terminated"], c["truncated"]) : rl::Ending::none));
    }
  }
}

TEST_CASE("Gymnasium's environments conform" * doctest::test_suite("gym")) {
  check_conforms("gym:CartPole-v1", 200);
  check_conforms("gym:Pendulum-v1", 201);
  check_conforms("gym:ALE/Breakout-v5", 400);
}

TEST_CASE("in Atari, a lost life ends the learner's episode but not the game" *
          doctest::test_suite("gym")) {
  const Record record = play("gym:ALE/Breakout-v5", 1, 200, 1);  // It serves, and never moves.
  std::vector<rl::Ending> ends;
  for (std::size_t i = 0; i < record.endings.size() && ends.size() < 5; i += 3) {
    if (record.endings[i] != rl::Ending::none) ends.push_back(record.endings[i]);
  }
  std::vector wanted(4, rl::Ending::life_lost);
  wanted.push_back(rl::Ending::terminated);
  CHECK(ends == wanted);
}

TEST_SUITE_BEGIN("rl");

TEST_CASE("every built-in environment conforms") {
  for (const std::string& name : rl::environment_kinds().names()) {
    if (name != "gym") check_conforms(name, 2000);
  }
}

TEST_CASE("at pong, a random and a motionless player each lose at least 90% of the points") {
  for (const float action : {-1.0F, 0.0F}) {
    const std::vector<float> rewards = play("pong", 3, 20'000, action).rewards;
    const auto won = static_cast<double>(std::ranges::count(rewards, 1));
    const auto lost = static_cast<double>(std::ranges::count(rewards, -1));
    MESSAGE("lost ", lost, " and won ", won);
    CHECK(lost > 1000);
    CHECK(lost / (won + lost) >= 0.9);
  }
}

TEST_CASE("a shrunken pixel is the mean grey of its area") {
  Random random(4);
  for (int trial = 0; trial < 30; ++trial) {
    const Shape shape{trial % 2 == 0 ? 1U : 3U, 1 + random.below(30), 1 + random.below(30), true};
    const std::size_t side = 1 + random.below(12);
    std::vector<std::uint8_t> screen(shape.size());
    for (std::uint8_t& value : screen) value = random.below(256);
    std::vector<std::uint8_t> frame(side * side);
    rl::Shrinker(shape, side).shrink(screen, frame);

    std::vector<double> sums(frame.size());  // By enlarging it `side` times, and adding up blocks.
    for (std::size_t y = 0; y < shape.height * side; ++y) {
      for (std::size_t x = 0; x < shape.width * side; ++x) {
        const std::uint8_t* p = &screen[(y / side * shape.width + x / side) * shape.channels];
        sums[y / shape.height * side + x / shape.width] +=
            shape.channels == 1 ? p[0] : 0.299 * p[0] + 0.587 * p[1] + 0.114 * p[2];
      }
    }
    for (std::size_t i = 0; i < frame.size(); ++i) {
      REQUIRE(std::abs(frame[i] - sums[i] / static_cast<double>(shape.height * shape.width)) <
              0.501);
    }
  }
}

TEST_SUITE_END();

}  // namespace drover::test
