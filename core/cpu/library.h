#pragma once

#include <memory>

#include "drover/core/cpu/gemm.h"
#include "drover/core/device.h"

namespace drover::cpu {

/// The products and convolutions that oneDNN does for one device. It must outlive the convolutions.
class Library : Immovable {
 public:
  virtual ~Library() = default;

  /// On one of the team's threads. It leaves out the addend.
  virtual void multiply(std::size_t thread, const Gemm& gemm) = 0;
  virtual std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters) = 0;
};

std::unique_ptr<Library> open_library(Team team, Math math);

/// The fastest way in which this CPU multiplies bfloat16.
enum class Bf16Unit : std::uint8_t { none, avx512, amx };
Bf16Unit bf16_unit();

}  // namespace drover::cpu
