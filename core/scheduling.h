#pragma once

#include "drover/core/immovable.h"

namespace drover {

/// While it lives, the calling thread runs as soon as it wakes, rather than after the turn of a
/// thread that is computing. Linux did that unasked until 6.6, and does it on request since 6.12.
class ScopedPromptWakeUps : Immovable {
 public:
  ScopedPromptWakeUps();
  ~ScopedPromptWakeUps();
};

}  // namespace drover
