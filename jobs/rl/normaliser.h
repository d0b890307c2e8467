#pragma once

#include <span>
#include <vector>

#include "drover/jobs/rl/rl_plan.h"

namespace drover {

/// Pools what the actors have seen, and tells every actor and learner how to normalise.
class Normaliser {
 public:
  /// In Manifest::control.
  static constexpr const char* kState = "statistics";

  /// `buffers` are the model's at the start.
  Normaliser(Node& node, const RlPlan& plan, const Manifest& start, std::vector<float> buffers);

  /// Before any rank plays or learns.
  void begin();
  void add(std::span<const double> sums);

  /// As the ranks were last told.
  const std::vector<float>& buffers() const { return buffers_; }
  void save(Manifest& manifest) const;

 private:
  void tell();

  Node& node_;
  const RlPlan& plan_;
  rl::Statistics statistics_;
  std::vector<float> buffers_;
  double steps_told_ = 0;
};

}  // namespace drover
