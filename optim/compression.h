#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "drover/core/range.h"

namespace drover {

/// How pushes, and the weights that workers train on, are written on the wire.
struct Compression {
  enum class Kind : std::uint8_t { none, fp16, bf16, top_k };

  Kind kind = Kind::none;
  double fraction = 1;        ///< Of the entries, for top_k.
  Kind replies = Kind::none;  ///< It is never top_k.

  /// Of pushes.
  bool lossy() const { return kind != Kind::none; }
  bool any() const { return lossy() || replies != Kind::none; }
  /// Of so many weights in a reply.
  std::size_t reply_bytes_for(std::size_t floats) const {
    return Compression{replies}.bytes_for(floats);
  }
  /// Of a whole gradient.
  std::size_t bytes_for(std::size_t floats) const;
};

/// Compresses a worker's gradients with error feedback: what one push leaves out joins the next,
/// so all that was sent, plus the residual, is the sum of the gradients.
class Compressor {
 public:
  Compressor(Compression compression, std::size_t size);

  /// Starts a push. Each entry must then be sent in exactly one range.
  void take(std::span<const float> gradient, float scale = 1);
  std::size_t bytes_of(Range range) const;
  void send(Range range, std::span<std::byte> wire);

  std::span<float> residual() { return residual_; }

 private:
  void choose_largest();
  std::span<const std::uint32_t> chosen_in(Range range) const;

  Compression compression_;
  std::vector<float> residual_;
  std::vector<std::uint32_t> chosen_;  // Rising.
  std::vector<std::uint32_t> magnitudes_;
};

/// sum += weight * the range that `wire` holds. Throws if it is not one of that length.
void add_decompressed(Compression compression, std::span<const std::byte> wire, float weight,
                      std::span<float> sum);

/// Writes weights as fp16 or bf16. Returns false if one is too large for that.
bool round_weights(Compression::Kind kind, std::span<const float> weights,
                   std::span<std::byte> wire);

}  // namespace drover
