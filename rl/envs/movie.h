#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "drover/rl/envs/picture.h"

namespace drover::rl {

/// An animated PNG, which any browser plays.
class Movie {
 public:
  /// Later pictures are left out.
  static constexpr std::uint32_t kMostPictures = 20'000;

  explicit Movie(double pictures_per_second) : rate_(pictures_per_second) {}

  /// All must be of one size.
  void add(const Picture& picture);
  std::uint32_t pictures() const { return pictures_; }
  void write(const std::filesystem::path& path) const;

 private:
  double rate_;
  std::string header_;
  std::string chunks_;
  std::uint32_t pictures_ = 0;
  std::uint32_t sequence_ = 0;
};

}  // namespace drover::rl
