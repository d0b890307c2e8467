#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drover/rl/envs/spaces.h"
#include "drover/workers/nn/model.h"

namespace drover::rl {

/// The moments of what actors have seen: of each value of a frame, and of the discounted return.
/// They are plain sums, so those of any actors add up.
class Statistics {
 public:
  explicit Statistics(const Spaces& spaces);

  /// The count of steps, and then the sums and the sums of squares. Returns come last in each.
  std::span<const double> sums() const { return sums_; }
  double steps() const { return sums_.front(); }
  void clear();

  void add(std::span<const std::byte> frame, double discounted_return);
  void add(std::span<const double> sums);

  /// Whether so many more steps would change them enough to be worth telling. That grows rarer as a
  /// run goes on, so that it costs little even for images and thousands of actors.
  bool outgrown(double known_steps, double new_steps) const;

  /// The buffers of a model that normalises its observations.
  std::vector<float> buffers(const Model& model) const;
  /// What gives the discounted return a deviation of 1.
  float reward_factor() const;

 private:
  double mean(std::size_t index) const { return sums_[1 + index] / steps(); }
  double variance(std::size_t index) const;

  Spaces spaces_;
  std::size_t size_;
  std::vector<double> sums_;
};

}  // namespace drover::rl
