#include "drover/optim/row_optimizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "drover/core/range.h"

namespace drover {
namespace {

/// One weight of a row, and its state.
struct Cell {
  float* values;
  std::size_t stride;

  float& weight() const { return values[0]; }
  float& state(std::size_t array) const { return values[(1 + array) * stride]; }
};

struct Penalty {
  float l1;
  float l2;

  explicit Penalty(const OptimizerOptions& options)
      : l1(static_cast<float>(options.l1)), l2(static_cast<float>(options.l2)) {}

  bool any() const { return l1 > 0 || l2 > 0; }

  /// Follows dw/dt = -l2 w - l1 sign(w) for a `time`. Doing so in parts gives the same result,
  /// which is what lets it be put off.
  float after(float w, float time) const {
    if (l2 == 0) return shrink(w, l1 * time);
    if (l1 == 0) return w * std::exp(-l2 * time);
    const float lost = -std::expm1(-l2 * time);
    return shrink(w - lost * w, lost * l1 / l2);
  }
};

// A rule gives a cell's weight now, `elapsed` on the clock after it was written, and steps from it.

struct Sgd {
  Penalty penalty;

  explicit Sgd(const OptimizerOptions& options) : penalty(options) {}

  float current(Cell cell, float elapsed, RowTime) const {
    return penalty.after(cell.weight(), elapsed);
  }
  static void step(Cell cell, float w, float g, RowTime now) { cell.weight() = w - now.lr * g; }
};

/// The penalties act at each weight's own step size, and stay out of its sum of squares.
struct Adagrad {
  Penalty penalty;
  float epsilon;

  explicit Adagrad(const OptimizerOptions& options)
      : penalty(options), epsilon(static_cast<float>(options.epsilon.value_or(1e-10))) {}

  float current(Cell cell, float elapsed, RowTime) const {
    if (!penalty.any()) return cell.weight();
    return penalty.after(cell.weight(), elapsed / (std::sqrt(cell.state(0)) + epsilon));
  }
  void step(Cell cell, float w, float g, RowTime now) const {
    cell.weight() = w - now.lr * g / (std::sqrt(cell.state(0) += g * g) + epsilon);
  }
};

/// FTRL-Proximal (McMahan et al., 2013). Its penalties grow with the count of steps t, so that the
/// objective is the mean loss plus the penalties, as for every other rule:
///   w = -shrink(z, t l1) / (c + t l2),  where  c = (epsilon + sqrt(n)) / lr;
///   n += g^2;  z += g - (the growth of c) w.
struct Ftrl {
  Penalty penalty;
  float epsilon;

  explicit Ftrl(const OptimizerOptions& options)
      : penalty(options), epsilon(static_cast<float>(options.epsilon.value_or(1e-10))) {}

  float curvature(float n, RowTime now) const {
    return n > 0 ? (epsilon + std::sqrt(n)) / now.lr : 0;
  }
  float current(Cell cell, float, RowTime now) const {
    const float n = cell.state(1);
    if (n == 0) return cell.weight();  // Its initial value, which the first step carries into z.
    return shrink(-cell.state(0), now.steps * penalty.l1) /
           (curvature(n, now) + now.steps * penalty.l2);
  }
  void step(Cell cell, float w, float g, RowTime now) const {
    const float before = curvature(cell.state(1), now);
    cell.state(0) += g - (curvature(cell.state(1) += g * g, now) - before) * w;
  }
};

template <class Rule>
class RowsUnder final : public RowOptimizer {
 public:
  RowsUnder(const OptimizerOptions& options, std::size_t width)
      : parts_{{{Rule(options), {0, width - options.factors}},
                {Rule(for_factors(options)), {width - options.factors, width}}}},
        width_(width) {}

  void read(std::span<float* const> rows, RowTime now, float* weights) const override {
    for (float* row : rows) {
      for (const auto& [rule, columns] : parts_) {
        for (std::size_t j = columns.begin; row != nullptr && j < columns.end; ++j)
          weights[j] = rule.current({row + 1 + j, width_}, age(row, now), now);
      }
      weights += width_;
    }
  }

  void update(std::span<float* const> rows, RowTime now, const float* gradients,
              float gradient_scale) const override {
    for (float* row : rows) {
      for (const auto& [rule, columns] : parts_) {
        for (std::size_t j = columns.begin; j < columns.end; ++j) {
          const Cell cell{row + 1 + j, width_};
          rule.step(cell, rule.current(cell, age(row, now), now), gradient_scale * *gradients++,
                    now);
        }
      }
      row[0] = now.clock;  // This step's own penalty is put off too.
    }
  }

 private:
  /// A row that was saved by another shard may be stamped a little ahead of this one's clock.
  static float age(const float* row, RowTime now) { return std::max(0.0F, now.clock - row[0]); }

  static OptimizerOptions for_factors(OptimizerOptions options) {
    options.l2 = options.l2_of_factors();
    return options;
  }

  std::array<std::pair<Rule, Range>, 2> parts_;  // The linear weights, and the factors.
  std::size_t width_;
};

template <class Rule>
std::unique_ptr<RowOptimizer> make(const OptimizerOptions& options, std::size_t width) {
  return std::make_unique<RowsUnder<Rule>>(options, width);
}

}  // namespace

const Registry<RowRuleInfo>& row_rules() {
  static const Registry<RowRuleInfo> registry(
      "optimizer for a table",
      {{"sgd", {0.1, {"l1"}, {}, make<Sgd>}},
       {"adagrad", {0.2, {"epsilon", "l1"}, {"sum"}, make<Adagrad>}},
       {"ftrl", {0.125, {"epsilon", "l1"}, {"z", "n"}, make<Ftrl>, true}}});
  return registry;
}

}  // namespace drover
