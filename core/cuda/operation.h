#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "drover/core/cuda/runtime.h"

namespace drover::cuda {

inline constexpr unsigned kThreadsPerBlock = 256;

/// One kernel's launch or one library's call, kept with its arguments until it is put on a stream.
class Operation {
 public:
  /// `entry` is a __global__ function that takes `argument` alone.
  template <class Argument>
  static Operation kernel(const void* entry, unsigned blocks, const Argument& argument) {
    Operation made(argument);
    made.entry_ = entry;
    made.blocks_ = blocks;
    return made;
  }

  /// `call(stream)` does the work. Calls with the same bytes must do the same.
  template <class Call>
  static Operation library(const Call& call) {
    static_assert(std::has_unique_object_representations_v<Call>);
    Operation made(call);
    made.call_ = [](const void* kept, cudaStream_t on) { (*static_cast<const Call*>(kept))(on); };
    return made;
  }

  void issue(cudaStream_t stream) const;

  /// Whether a graph's node for `other` can be made to do this instead. Only a kernel's grid and
  /// arguments can be changed there.
  bool can_replace(const Operation& other) const;
  /// It is equal for those that can.
  std::size_t hash() const;
  void replace(cudaGraphExec_t graph, cudaGraphNode_t node) const;

  bool is_kernel() const { return entry_ != nullptr; }
  bool operator==(const Operation& other) const = default;

 private:
  template <class Argument>
  explicit Operation(const Argument& argument) {
    static_assert(std::is_trivially_copyable_v<Argument> && sizeof argument <= sizeof argument_);
    std::memcpy(argument_.data(), &argument, sizeof argument);
  }

  alignas(8) std::array<char, 192> argument_{};
  const void* entry_ = nullptr;
  void (*call_)(const void* argument, cudaStream_t stream) = nullptr;
  unsigned blocks_ = 0;
};

}  // namespace drover::cuda
