#include "drover/rl/algorithms/impala/vtrace.h"

#include <doctest/doctest.h>

#include <cmath>

#include "support/arrays.h"
#include "support/vectors.h"

namespace drover::test {
namespace {

using Json = nlohmann::json;

/// A case's [step][trajectory] arrays, laid out as the learner has them.
template <class Real>
struct Case {
  explicit Case(const Json& c)
      : steps(c["actions"].size()),
        count(c["actions"][0].size()),
        width(c["target_logits"][0][0].size() + 1),
        options{c["gamma"], c["rho_bar"], c["c_bar"], c["pg_rho_bar"]},
        baseline_cost(c["baseline_cost"]),
        entropy_cost(c["entropy_cost"]) {
    for (std::size_t b = 0; b < count; ++b) {
      for (std::size_t t = 0; t < steps; ++t) {
        for (const Real logit : c["target_logits"][t][b]) outputs.push_back(logit);
        for (const double grad : c["target_logits_grad"][t][b]) wanted_grad.push_back(grad);
        outputs.push_back(c["values"][t][b]);
        wanted_grad.push_back(c["values_grad"][t][b]);
        actions.push_back(c["actions"][t][b]);
        const std::vector<Real> mu = c["behaviour_logits"][t][b];
        log_mus.push_back(
            rl::Categorical<Real>(mu.data(), mu.size()).log_probability(&actions.back()));
        rewards.push_back(c["rewards"][t][b]);
        final_values.push_back(c["final_values"][t][b]);
        const auto set = [&](const char* flag) { return c[flag][t][b].template get<int>() != 0; };
        endings.push_back(rl::ending_of(set("terminated"), set("truncated")));
      }
      outputs.resize(outputs.size() + width, c["bootstrap_value"][b]);
      wanted_grad.resize(wanted_grad.size() + width);
    }
  }

  std::size_t steps, count, width;
  rl::Vtrace<Real> options;
  Real baseline_cost, entropy_cost;
  std::vector<Real> outputs, actions, log_mus, rewards, final_values;
  std::vector<rl::Ending> endings;
  std::vector<double> wanted_grad;
};

doctest::Approx near(double value, double tolerance) {
  return doctest::Approx(value).epsilon(tolerance);
}

}  // namespace

TEST_CASE("V-trace matches TorchBeast's" * doctest::test_suite("vectors")) {
  const Json vectors = load_vectors("vtrace.json");
  for (const Json& c : vectors["cases"]) {
    const Case<double> in(c);
    for (std::size_t b = 0; b < in.count; ++b) {
      auto target = rl::Target<double>::bootstrap(c["bootstrap_value"][b]);
      for (std::size_t t = in.steps; t-- > 0;) {
        const std::size_t i = b * in.steps + t;
        const rl::Categorical<double> pi(&in.outputs[(i + b) * in.width], in.width - 1);
        const double log_rho = pi.log_probability(&in.actions[i]) - in.log_mus[i];
        target = in.options(
            {log_rho, c["values"][t][b], in.rewards[i], in.endings[i], in.final_values[i]}, target);
        CHECK(log_rho == near(c["log_rhos"][t][b], 1e-10));
        CHECK(target.vs == near(c["vs"][t][b], 1e-10));
        CHECK(target.advantage == near(c["pg_advantages"][t][b], 1e-10));
      }
    }
  }
}

TEST_CASE("the objective and its gradient match TorchBeast's, on the device" *
          doctest::test_suite("vectors")) {
  const auto device = make_device();
  const Json vectors = load_vectors("vtrace.json");
  for (const Json& c : vectors["cases"]) {
    const Case<float> in(c);
    const auto outputs = to_device(*device, in.outputs);
    const auto actions = to_device(*device, in.actions);
    const auto log_mus = to_device(*device, in.log_mus);
    const auto rewards = to_device(*device, in.rewards);
    const auto endings = to_device(*device, in.endings);
    const auto finals = to_device(*device, in.final_values);
    const auto grad = to_device(*device, in.outputs);
    std::vector<rl::Losses<float>> losses(in.count);
    const Mirror<rl::Losses<float>> mirror(*device, losses);
    const auto choices = to_device(*device, std::vector{in.width - 1});
    const rl::Trajectories all{outputs.span().address(),
                               actions.span().address(),
                               log_mus.span().address(),
                               rewards.span().address(),
                               endings.span().address(),
                               finals.span().address(),
                               in.steps,
                               {choices.span().address(), 1, in.width - 1, 0}};
    device->for_each(in.count, rl::ActorCriticKernel<rl::Vtrace<float>>{
                                   all, in.options, in.baseline_cost, in.entropy_cost,
                                   grad.span().address(), mirror.on_device().address()});
    check_close(to_host(*device, grad.span()), in.wanted_grad, 1e-4);

    mirror.download();
    rl::Losses<double> sum;
    for (const auto& one : losses)
      sum = {sum.policy + one.policy, sum.baseline + one.baseline, sum.entropy + one.entropy};
    CHECK(sum.policy == near(c["policy_loss"], 1e-4));
    CHECK(sum.baseline == near(c["baseline_loss"], 1e-4));
    CHECK(-sum.entropy == near(c["entropy_loss"], 1e-4));
  }
}

/// Up to two choices and two numbers, with some choices forbidden.
struct RandomPolicy {
  explicit RandomPolicy(Random& random) : categories(random.below(3)) {
    for (std::size_t& choices : categories) {
      const std::size_t first = outputs.size();
      for (choices = 2 + random.below(3); outputs.size() < first + choices;)
        outputs.push_back(outputs.size() > first && random.below(4) == 0 ? rl::kForbidden
                                                                         : random.normal());
    }
    layout = {categories.data(), categories.size(), outputs.size(),
              random.below(2) + (categories.empty() ? 1 : 0)};
    while (outputs.size() < layout.value()) outputs.push_back(random.normal());
    action.resize(layout.action_size());
  }

  rl::Joint<double> pi() const { return {outputs.data(), layout}; }

  std::vector<std::size_t> categories;
  std::vector<double> outputs, action;
  rl::ActionLayout layout{};
};

TEST_CASE("a policy's gradient matches finite differences" * doctest::test_suite("rl")) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    RandomPolicy policy(random);
    policy.pi().choose(&random, policy.action.data());
    const double advantage = random.normal();
    std::vector<double> gradient(policy.outputs.size());
    policy.pi().differentiate(policy.action.data(), advantage, 0.3, gradient.data());
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      const auto loss = [&](double nudge) {
        std::vector<double> moved = policy.outputs;
        moved[i] += nudge;
        const auto pi = rl::Joint(moved.data(), policy.layout).assess(policy.action.data());
        return -advantage * pi.log_probability - 0.3 * pi.entropy;
      };
      CHECK(gradient[i] == near((loss(1e-6) - loss(-1e-6)) / 2e-6, 1e-5));
    }
  }
}

TEST_CASE("a policy draws by its own probabilities, so that their mean log is minus its entropy" *
          doctest::test_suite("rl")) {
  constexpr int kDraws = 40'000;
  Random random(2);
  for (int trial = 0; trial < 12; ++trial) {
    RandomPolicy policy(random);
    double sum = 0;
    for (int draw = 0; draw < kDraws; ++draw)
      sum += policy.pi().choose(&random, policy.action.data());
    CHECK(-sum / kDraws == near(policy.pi().assess(policy.action.data()).entropy, 0.015));
  }
}

TEST_CASE("with no spread, a Gaussian policy is the standard normal" * doctest::test_suite("rl")) {
  const std::vector outputs{3.0, 0.0};
  const double action = 4;
  CHECK(std::exp(rl::Gaussian<double>(outputs.data(), 1).log_probability(&action)) ==
        near(0.24197072451914337, 1e-12));
}

}  // namespace drover::test
