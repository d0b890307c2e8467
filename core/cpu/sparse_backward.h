#pragma once

#include <vector>

#include "drover/core/cpu/sparse_row.h"
#include "drover/core/operands.h"

namespace drover::cpu {

/// A convolution's backward pass, at the cost of the nonzeros of its output's gradient. Behind
/// max-pooling and ReLU, about one in ten is. Nothing is unfolded: in a padded image, each row of a
/// patch is one *run* of floats.
class SparseBackward {
 public:
  static bool suits(const Sliding& window, std::size_t filters);

  SparseBackward(Team team, const Sliding& window, std::size_t filters);

  /// Going by a sample.
  double density_of(ConstFloats output_grad) const;

  /// As Convolution::backward.
  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad);

 private:
  struct Scratch {
    Packed image, image_grad;  // Padded.
    Packed weights_grad;       // Laid out as `weights_`, and summed over this thread's images.
    std::vector<Nonzero> by_position;
    std::vector<std::span<const Nonzero>> at_position;
    std::vector<Nonzero> by_filter;  // [filter, position], filled as far as `counts`.
    std::vector<std::size_t> counts;
  };

  void sort_nonzeros(const float* output_grad, Scratch& scratch) const;
  void add_weights_grad(const float* image, Scratch& scratch) const;
  void make_input_grad(float* image_grad, Scratch& scratch);
  /// Calls visit(offset in an image, offset in a padded one) for each of its rows.
  template <class Visit>
  void for_each_row(const Visit& visit) const;
  /// Calls visit(offset in the weights, offset in `weights_`) for each of them.
  template <class Visit>
  void for_each_weight(const Visit& visit) const;

  Team team_;
  Sliding window_;
  std::size_t filters_;
  std::size_t run_;
  std::size_t pitch_;  // Of a padded image's rows.
  std::size_t padded_size_;
  std::vector<std::uint32_t> corners_;  // Where each position's patch begins there.
  Packed weights_;                      // [kernel y, filter, run]
  std::vector<Scratch> scratch_;        // One for each thread.
};

}  // namespace drover::cpu
