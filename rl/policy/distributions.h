// A policy at one observation: a view of the network's outputs. An action is a few floats.
#pragma once

#include <cmath>
#include <cstddef>

#include "drover/core/portable.h"
#include "drover/core/random.h"

namespace drover::rl {

/// The logit of a choice that a mask forbids. Unlike infinity, it can be multiplied by zero.
inline constexpr float kForbidden = -1e30F;

/// One of `count` choices, from their logits. The action is its number.
template <class Real>
class Categorical {
 public:
  DROVER_HOST_DEVICE Categorical(const Real* logits, std::size_t count)
      : logits_(logits), count_(count) {
    for (std::size_t i = 1; i < count; ++i) best_ = logits[i] > logits[best_] ? i : best_;
    Real sum = 0;
    Real weighted = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Real shifted = logits[i] - logits[best_];
      const Real odds = i == best_ ? 1 : std::exp(shifted);
      sum += odds;
      weighted += odds * shifted;
    }
    log_sum_ = std::log(sum);
    entropy_ = log_sum_ - weighted / sum;
  }

  DROVER_HOST_DEVICE Real entropy() const { return entropy_; }
  DROVER_HOST_DEVICE Real log_probability(const Real* action) const {
    return log_p(static_cast<std::size_t>(*action));
  }

  /// Of  -advantage * log_probability(action) - entropy_cost * entropy(),  by output.
  DROVER_HOST_DEVICE void differentiate(const Real* action, Real advantage, Real entropy_cost,
                                        Real* gradient) const {
    for (std::size_t i = 0; i < count_; ++i) {
      gradient[i] = std::exp(log_p(i)) * (advantage + entropy_cost * (log_p(i) + entropy_));
    }
    gradient[static_cast<std::size_t>(*action)] -= advantage;
  }

  void mode(Real* action) const { *action = static_cast<Real>(best_); }

  void sample(Random& random, Real* action) const {
    mode(action);  // It takes whatever the others leave, rounding included.
    double left = random.uniform();
    for (std::size_t i = 0; i < count_ && left >= 0; ++i) {
      if (i != best_ && (left -= std::exp(log_p(i))) < 0) *action = static_cast<Real>(i);
    }
  }

 private:
  DROVER_HOST_DEVICE Real log_p(std::size_t i) const {
    return logits_[i] - logits_[best_] - log_sum_;
  }

  const Real* logits_;
  std::size_t count_;
  std::size_t best_ = 0;
  Real log_sum_;
  Real entropy_;
};

/// Independent normal numbers, from their means and then their spreads. A spread s stands for the
/// deviation exp(kMostLogDeviation * tanh(s / kMostLogDeviation)), which never overflows or
/// vanishes.
template <class Real>
class Gaussian {
 public:
  DROVER_HOST_DEVICE Gaussian(const Real* outputs, std::size_t size)
      : means_(outputs), size_(size) {}

  DROVER_HOST_DEVICE Real entropy() const {
    Real sum = 0;
    for (std::size_t i = 0; i < size_; ++i) sum += log_deviation(i) + kLogRootTwoPi + Real(0.5);
    return sum;
  }

  DROVER_HOST_DEVICE Real log_probability(const Real* action) const {
    Real sum = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      const Real z = (action[i] - means_[i]) * std::exp(-log_deviation(i));
      sum -= z * z / 2 + log_deviation(i) + kLogRootTwoPi;
    }
    return sum;
  }

  DROVER_HOST_DEVICE void differentiate(const Real* action, Real advantage, Real entropy_cost,
                                        Real* gradient) const {
    for (std::size_t i = 0; i < size_; ++i) {
      const Real precision = std::exp(-log_deviation(i));
      const Real z = (action[i] - means_[i]) * precision;
      const Real bent = log_deviation(i) / kMostLogDeviation;
      gradient[i] = -advantage * z * precision;
      gradient[size_ + i] = (advantage * (1 - z * z) - entropy_cost) * (1 - bent * bent);
    }
  }

  void mode(Real* action) const {
    for (std::size_t i = 0; i < size_; ++i) action[i] = means_[i];
  }

  void sample(Random& random, Real* action) const {
    for (std::size_t i = 0; i < size_; ++i) {
      action[i] = means_[i] + std::exp(log_deviation(i)) * static_cast<Real>(random.normal());
    }
  }

 private:
  static constexpr Real kMostLogDeviation = 4;
  static constexpr auto kLogRootTwoPi = static_cast<Real>(0.9189385332046727);

  DROVER_HOST_DEVICE Real log_deviation(std::size_t i) const {
    return kMostLogDeviation * std::tanh(means_[size_ + i] / kMostLogDeviation);
  }

  const Real* means_;
  std::size_t size_;
};

/// The parts of an action, as a kernel can read them.
struct ActionLayout {
  const std::size_t* categories;  ///< The choices of each discrete part.
  std::size_t parts;
  std::size_t logits;
  std::size_t numbers;

  DROVER_HOST_DEVICE std::size_t action_size() const { return parts + numbers; }
  /// The place of the value, which is a network's last output.
  DROVER_HOST_DEVICE std::size_t value() const { return logits + 2 * numbers; }
  DROVER_HOST_DEVICE std::size_t outputs() const { return value() + 1; }
};

/// A whole action: independent choices, and then numbers.
template <class Real>
class Joint {
 public:
  struct Assessment {
    Real log_probability = 0;
    Real entropy = 0;
  };

  DROVER_HOST_DEVICE Joint(const Real* outputs, ActionLayout layout)
      : outputs_(outputs), layout_(layout) {}

  DROVER_HOST_DEVICE Assessment assess(const Real* action) const {
    Assessment sum;
    for_each_part([&](const auto& part, std::size_t, std::size_t place) {
      sum = {sum.log_probability + part.log_probability(action + place),
             sum.entropy + part.entropy()};
    });
    return sum;
  }

  /// As Categorical's.
  DROVER_HOST_DEVICE void differentiate(const Real* action, Real advantage, Real entropy_cost,
                                        Real* gradient) const {
    for_each_part([&](const auto& part, std::size_t output, std::size_t place) {
      part.differentiate(action + place, advantage, entropy_cost, gradient + output);
    });
  }

  /// Draws an action, or with no stream takes the likeliest. Returns the log of its probability.
  Real choose(Random* random, Real* action) const {
    Real sum = 0;
    for_each_part([&](const auto& part, std::size_t, std::size_t place) {
      random == nullptr ? part.mode(action + place) : part.sample(*random, action + place);
      sum += part.log_probability(action + place);
    });
    return sum;
  }

 private:
  /// Calls visit(distribution, its first output, its place in the action).
  template <class Visit>
  DROVER_HOST_DEVICE void for_each_part(Visit visit) const {
    std::size_t output = 0;
    for (std::size_t part = 0; part < layout_.parts; output += layout_.categories[part++])
      visit(Categorical<Real>(outputs_ + output, layout_.categories[part]), output, part);
    if (layout_.numbers > 0)
      visit(Gaussian<Real>(outputs_ + output, layout_.numbers), output, layout_.parts);
  }

  const Real* outputs_;
  ActionLayout layout_;
};

}  // namespace drover::rl
