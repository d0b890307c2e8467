#pragma once

#include <cstdint>

#include "drover/core/registry.h"

namespace drover {

/// How far a run has come: updates applied, and the samples in them.
struct Progress {
  std::int64_t steps = 0;
  std::int64_t samples = 0;

  bool operator==(const Progress&) const = default;
};

enum class Decay : std::uint8_t { constant, linear, cosine, step, inverse_sqrt };

const Registry<Decay>& decays();

/// The step size over a run: a linear warm-up, times a decay.
struct Schedule {
  double lr = 0;
  Decay decay = Decay::constant;
  std::int64_t warmup_steps = 0;
  Progress horizon;  ///< Where the decay ends: at these samples if there are any, else these steps.

  /// The step size of the update that follows `done`.
  double after(Progress done) const;
};

}  // namespace drover
