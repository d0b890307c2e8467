#pragma once

#include <cstdint>
#include <vector>

#include "drover/core/immovable.h"

// Requests to the kernel's scheduler. They only affect speed, so a refusal is ignored.
namespace drover {

/// The cores that a thread may run on; 0 is the calling thread. Empty if they cannot be read.
std::vector<int> affinity_of(int thread);

/// While it lives, keeps the calling thread on `cores`, along with the threads that it starts.
/// With no cores it does nothing.
class ScopedAffinity : Immovable {
 public:
  explicit ScopedAffinity(const std::vector<int>& cores);
  ~ScopedAffinity();

 private:
  std::vector<int> before_;
};

/// While it lives, the calling thread runs as soon as it wakes, rather than after the turn of a
/// thread that is computing. Linux did that unasked until 6.6, and does it on request since 6.12.
class ScopedPromptWakeUps : Immovable {
 public:
  ScopedPromptWakeUps();
  ~ScopedPromptWakeUps();
};

}  // namespace drover
