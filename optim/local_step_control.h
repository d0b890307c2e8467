#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace drover {

/// What a synchronous round shows of the workers' mean move d. The first three add over shards.
struct RoundSigns {
  std::int64_t moving = 0;      ///< Weights for which d and the velocity both have a sign,
  std::int64_t overshoots = 0;  ///< and those for which the signs differ.
  double squared_norm = 0;
  double spread = 0;  ///< The sum over workers of (share * norm of its own move)^2.
};

/// Chooses the count of local steps, by this project's own rule. Every five rounds it halves the
/// count if workers pull against each other or overshoot, and doubles it if they do neither.
class LocalStepControl {
 public:
  static constexpr std::int64_t kFewest = 2;
  static constexpr std::int64_t kMost = 64;
  static constexpr std::int64_t kRounds = 5;

  explicit LocalStepControl(std::int64_t steps) : steps_(steps) {}

  std::int64_t steps() const { return steps_; }
  /// Before the count may next change.
  std::int64_t rounds_left() const { return kRounds - rounds_; }
  void observe(const RoundSigns& round);

  std::vector<double> state() const;
  /// Throws unless `state` is one that it made.
  void restore(std::span<const double> state);

 private:
  struct Mean {
    double sum = 0;
    double count = 0;

    void add(double part, double whole);
    /// NaN if nothing was added, which fails every comparison.
    double value() const { return sum / count; }
  };

  std::int64_t steps_;
  std::int64_t rounds_ = 0;
  Mean overshoot_;
  Mean agreement_;  // Near 1 for independent noise, and near 0 for workers at odds.
};

}  // namespace drover
