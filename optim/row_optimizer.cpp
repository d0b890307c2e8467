#include "drover/optim/row_optimizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

namespace drover {
namespace {

/// One weight of a row, and its state.
struct Cell {
  float* values;
  std::size_t stride;

  float& weight() const { return values[0]; }
  float& state(std::size_t array) const { return values[(1 + array) * stride]; }
};

/// e^-x for x >= 0, to float's precision. Unlike std::exp, it vectorises.
float decay(float x) {
  constexpr float kLog2 = std::numbers::ln2_v<float>;
  constexpr auto kLargest = std::bit_cast<std::int32_t>(87.0F);
  // Floats are compared by their bits, since the compiler would branch on a comparison of floats.
  const std::int32_t bits = std::min(std::bit_cast<std::int32_t>(x), kLargest);
  x = std::bit_cast<float>(bits);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): x is not negative, and lround is not vectorised.
  const auto halvings = static_cast<std::int32_t>(x * (1 / kLog2) + 0.5F);
  const float r = static_cast<float>(halvings) * kLog2 - x;
  const float series =
      1 + r * (1 + r * (1 / 2.0F +
                        r * (1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F))))));
  return series * std::bit_cast<float>(((127 - halvings) << 23) & -std::int32_t{bits < kLargest});
}

// A penalty follows dw/dt = -l2 w - l1 sign(w) for a `time`. Doing so in parts gives the same
// result, which is what lets it be put off.

struct NoPenalty {
  explicit NoPenalty(const OptimizerOptions&) {}
  static float after(float w, float /*time*/) { return w; }
};

struct Ridge {
  float l2;

  explicit Ridge(const OptimizerOptions& options) : l2(static_cast<float>(options.l2)) {}
  float after(float w, float time) const { return w * decay(l2 * time); }
};

struct ElasticNet {
  float l1;
  float l2;

  explicit ElasticNet(const OptimizerOptions& options)
      : l1(static_cast<float>(options.l1)), l2(static_cast<float>(options.l2)) {}

  float after(float w, float time) const {
    if (l2 == 0) return shrink(w, l1 * time);
    const float lost = -std::expm1(-l2 * time);
    return shrink(w - lost * w, lost * l1 / l2);
  }
};

// A rule gives a cell's weight now, `elapsed` on the clock after it was written, and steps from it.

template <class Penalty>
struct Sgd {
  Penalty penalty;

  explicit Sgd(const OptimizerOptions& options) : penalty(options) {}

  float current(Cell cell, float elapsed, RowTime) const {
    return penalty.after(cell.weight(), elapsed);
  }
  static void step(Cell cell, float w, float g, RowTime now) { cell.weight() = w - now.lr * g; }
};

/// The penalties act at each weight's own step size, and stay out of its sum of squares.
template <class Penalty>
struct Adagrad {
  Penalty penalty;
  float epsilon;

  explicit Adagrad(const OptimizerOptions& options)
      : penalty(options), epsilon(static_cast<float>(options.epsilon.value_or(1e-10))) {}

  float current(Cell cell, float elapsed, RowTime) const {
    return penalty.after(cell.weight(), elapsed / (std::sqrt(cell.state(0)) + epsilon));
  }
  void step(Cell cell, float w, float g, RowTime now) const {
    cell.weight() = w - now.lr * g / (std::sqrt(cell.state(0) += g * g) + epsilon);
  }
};

/// As torch.optim.SparseAdam: a row's running means move only when it is pushed. The penalties are
/// as Adagrad's.
template <class Penalty>
struct LazyAdam {
  Penalty penalty;
  float beta1, beta2, epsilon;
  float correction = 1;

  explicit LazyAdam(const OptimizerOptions& options)
      : penalty(options),
        beta1(static_cast<float>(options.beta1.value_or(0.9))),
        beta2(static_cast<float>(options.beta2.value_or(0.999))),
        epsilon(static_cast<float>(options.epsilon.value_or(1e-8))) {}

  void prepare(RowTime now) {
    correction =
        std::sqrt(1 - std::pow(beta2, now.steps + 1)) / (1 - std::pow(beta1, now.steps + 1));
  }
  float current(Cell cell, float elapsed, RowTime) const {
    return penalty.after(cell.weight(),
                         correction * elapsed / (std::sqrt(cell.state(1)) + epsilon));
  }
  void step(Cell cell, float w, float g, RowTime now) const {
    cell.state(0) += (1 - beta1) * (g - cell.state(0));
    cell.state(1) += (1 - beta2) * (g * g - cell.state(1));
    cell.weight() = w - now.lr * correction * cell.state(0) / (std::sqrt(cell.state(1)) + epsilon);
  }
};

/// FTRL-Proximal (McMahan et al., 2013). Its penalties grow with the count of steps t, so that the
/// objective is the mean loss plus the penalties, as for every other rule:
///   w = -shrink(z, t l1) / (c + t l2),  where  c = (epsilon + sqrt(n)) / lr;
///   n += g^2;  z += g - (the growth of c) w.
struct Ftrl {
  ElasticNet penalty;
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
      : rules_(Rule(options), Rule(for_factors(options))),
        first_factor_(width - options.factors),
        width_(width) {}

  void read(std::span<float* const> rows, RowTime now, float* weights) const override {
    for_each_cell(rows, now, [=](const Rule& rule, Cell cell, float age, std::size_t place) {
      weights[place] = rule.current(cell, age, now);
    });
  }

  void update(std::span<float* const> rows, RowTime now, const float* gradients,
              float gradient_scale) const override {
    for_each_cell(rows, now, [=](const Rule& rule, Cell cell, float age, std::size_t place) {
      rule.step(cell, rule.current(cell, age, now), gradient_scale * gradients[place], now);
    });
    for (float* row : rows) row[0] = now.clock;  // This step's own penalty is put off too.
  }

 private:
  /// Calls visit(rule, cell, its age, its place among all the rows' weights).
  template <class Visit>
  void for_each_cell(std::span<float* const> rows, RowTime now, const Visit& visit) const {
    const std::size_t width = width_;
    Rule linear = rules_.first;
    Rule factor = rules_.second;
    if constexpr (requires { linear.prepare(now); }) linear.prepare(now), factor.prepare(now);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      float* row = rows[i];
      if (row == nullptr) continue;
      const float elapsed = age(row, now);
      for (std::size_t j = 0; j < first_factor_; ++j)
        visit(linear, {row + 1 + j, width}, elapsed, i * width + j);
      const Rule rule = factor;
#pragma omp simd simdlen(8)
      for (std::size_t j = first_factor_; j < width; ++j)
        visit(rule, {row + 1 + j, width}, elapsed, i * width + j);
    }
  }

  /// A row that was saved by another shard may be stamped a little ahead of this one's clock.
  static float age(const float* row, RowTime now) {
    return std::max(0.0F, now.clock - std::abs(row[0]));
  }

  static OptimizerOptions for_factors(OptimizerOptions options) {
    options.l2 = options.l2_of_factors();
    return options;
  }

  std::pair<Rule, Rule> rules_;  // For the linear weights, and for the factors.
  std::size_t first_factor_;
  std::size_t width_;
};

template <class Rule>
std::unique_ptr<RowOptimizer> make(const OptimizerOptions& options, std::size_t width) {
  return std::make_unique<RowsUnder<Rule>>(options, width);
}

template <template <class> class Rule>
std::unique_ptr<RowOptimizer> make_penalised(const OptimizerOptions& options, std::size_t width) {
  if (options.l1 > 0) return make<Rule<ElasticNet>>(options, width);
  if (options.l2 > 0 || options.l2_of_factors() > 0) return make<Rule<Ridge>>(options, width);
  return make<Rule<NoPenalty>>(options, width);
}

}  // namespace

const Registry<RowRuleInfo>& row_rules() {
  static const Registry<RowRuleInfo> registry(
      "optimizer for a table",
      {{"sgd", {0.1, {"l1"}, {}, make_penalised<Sgd>}},
       {"adagrad", {0.2, {"epsilon", "l1"}, {"sum"}, make_penalised<Adagrad>}},
       {"adam",
        {0.01, {"beta1", "beta2", "epsilon"}, {"exp_avg", "exp_avg_sq"}, make_penalised<LazyAdam>}},
       {"ftrl", {0.125, {"epsilon", "l1"}, {"z", "n"}, make<Ftrl>, true}}});
  return registry;
}

}  // namespace drover
