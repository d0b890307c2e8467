#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/schedule.h"
#include "drover/ps/server/lazy_copy.h"

namespace drover {

/// How gradients become steps.
struct Learning {
  OptimizerOptions optimizer;
  Schedule schedule;
  double clip_norm = 0;  ///< 0 for no clipping.
  /// Readers get the weights that momentum will reach in this many times their staleness.
  double lookahead = 0;
  /// The parts of the model that steps change. If there are none, all of it.
  std::vector<Range> trainable;
};

/// A range of the weights, with the optimizer's state for it, on a device.
class Shard {
 public:
  /// It starts at `offset` in the model.
  Shard(Device& device, std::size_t size, const Learning& learning, std::size_t offset = 0);

  std::size_t size() const { return size_; }
  Progress progress() const { return progress_; }
  ConstFloats weights() const { return array(0); }
  ConstFloats state(std::size_t index) const { return array(1 + index); }
  /// The last step's change in the weights; empty without lookahead.
  ConstFloats moved() const { return moved_.span(); }

  /// One step. `squared_norm` is that of the whole model's gradient.
  void apply(ConstFloats gradient, double squared_norm, std::int64_t samples,
             std::int64_t staleness = 0);
  /// The same in parts: the next step for a range, whose gradient this is, and then its count.
  void apply_within(Range range, ConstFloats gradient, double squared_norm, std::int64_t staleness);
  void count_step(std::int64_t samples) {
    progress_ = {progress_.steps + 1, progress_.samples + samples};
  }
  /// Likewise, as a verdict on the device decides. The step is counted even if that rejects it.
  void apply(ConstFloats gradient, DeviceSpan<const Verdict> verdict, std::int64_t samples);

  /// For a caller that steps ranges one by one, and then counts the step. `update` has the range's
  /// gradient, and lacks its other arrays. The rule must keep no more state than the shard's own.
  void apply_to(Range range, const Optimizer& optimizer, Update update);
  /// In place of that, for a range that this step does not move.
  void leave(Range range);
  void set_progress(Progress progress) { progress_ = progress; }

  /// The weights, then each array of state.
  Floats image() { return arrays_.span(); }
  std::size_t image_size() const { return arrays_.span().size(); }
  void load(std::span<const float> image, Progress progress);
  void save(std::span<float> image) const;
  /// Of the image as it is now, which must be in host memory.
  LazyCopy& take_snapshot();

 private:
  void step(Range range, const Update& whole);
  Floats array(std::size_t index) const { return arrays_.span().subspan(index * size_, size_); }

  Device& device_;
  std::size_t size_;
  Learning learning_;
  std::vector<Range> trainable_;  // Within the shard.
  Optimizer optimizer_;
  std::size_t state_count_;
  DeviceArray<float> arrays_;
  DeviceArray<float> moved_;
  Progress progress_;
  LazyCopy snapshot_;
};

}  // namespace drover
