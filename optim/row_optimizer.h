#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/core/registry.h"
#include "drover/optim/rules/update.h"

namespace drover {

/// How far a table has been trained.
struct RowTime {
  float clock = 1;  ///< 1, plus the step sizes of all the steps so far.
  float steps = 0;
  float lr = 0;  ///< Of the next step.
};

/// An update rule for rows that most steps leave alone. The penalties of the steps that a row
/// missed are worked out whenever it is read, so a step costs only what it touches.
///
/// A row is its stamp (the clock when it was last written), `width` weights as they were then,
/// and `width` values of each array of state, which start at 0. The sign of the stamp is the
/// table's to use.
class RowOptimizer : Immovable {
 public:
  virtual ~RowOptimizer() = default;

  /// Each row's weights as they are now, in turn. Null rows are skipped.
  virtual void read(std::span<float* const> rows, RowTime now, float* weights) const = 0;
  virtual void update(std::span<float* const> rows, RowTime now, const float* gradients,
                      float gradient_scale) const = 0;
};

struct RowRuleInfo {
  double default_lr;
  std::vector<std::string> settings;
  std::vector<std::string> state;
  std::unique_ptr<RowOptimizer> (*make)(const OptimizerOptions& options, std::size_t width);
  /// Its weights are a function of its state and its settings, so it keeps a schedule of its own.
  bool derives_weights = false;

  std::size_t row_floats(std::size_t width) const { return 1 + (1 + state.size()) * width; }
};

const Registry<RowRuleInfo>& row_rules();

inline bool derives_weights(std::string_view name) {
  return row_rules().contains(name) && row_rules().at(name).derives_weights;
}

}  // namespace drover
