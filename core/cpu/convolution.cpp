// Convolution as a product of patches and weights. Each thread unfolds a few images at a time, so
// that the patches never leave its cache. Two ways with fewer multiplies take over where they suit.
#include "drover/core/cpu/convolution.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "drover/core/cpu/gemm.h"
#include "drover/core/cpu/sparse_backward.h"
#include "drover/core/cpu/window.h"
#include "drover/core/cpu/winograd.h"

namespace drover::cpu {
namespace {

/// Calls visit(patch offset, image offset, length) for each run of floats that the patches of one
/// image take from it.
template <class Visit>
void for_each_run(const Sliding& w, const Visit& visit) {
  for_each_position(w, [&](std::size_t position, const Overlap& rows, const Overlap& columns) {
    const std::size_t length = columns.pixels.size() * w.channels;
    for (std::size_t r = 0; r < rows.pixels.size(); ++r) {
      visit(((position * w.kernel + rows.skipped + r) * w.kernel + columns.skipped) * w.channels,
            ((rows.pixels.begin + r) * w.width + columns.pixels.begin) * w.channels, length);
    }
  });
}

template <std::size_t Piece>
void copy_pieces(const float* from, std::size_t length, float* to) {
  for (std::size_t i = 0; i + Piece < length; i += Piece)
    std::memcpy(to + i, from + i, Piece * sizeof(float));
  std::memcpy(to + length - Piece, from + length - Piece,
              Piece * sizeof(float));  // It may overlap.
}

/// Runs are a few vectors long, too short to repay a call or a loop that must suit any length.
inline void copy_run(const float* from, std::size_t length, float* to) {
  if (length >= 16) return copy_pieces<16>(from, length, to);
  if (length >= 4) return copy_pieces<4>(from, length, to);
  for (std::size_t i = 0; i < 3 && i < length; ++i) to[i] = from[i];
}

class Unfolding final : public Convolution {
 public:
  Unfolding(Team team, const Sliding& window, std::size_t filters, std::size_t max_images)
      : team_(team),
        window_(window),
        filters_(filters),
        patch_(window.patch_size()),
        unfolded_(window.positions() * patch_),
        group_(std::clamp<std::size_t>(kGroupRows / window.positions(), 1, max_images)),
        scratch_(parts(max_images),
                 {std::vector<float>(group_ * unfolded_), std::vector<float>(group_ * unfolded_),
                  std::vector<float>(patch_ * filters)}) {}

  void forward(ConstFloats input, ConstFloats weights, ConstFloats bias, Floats output) override {
    for_each_group(input, [&](Scratch& scratch, Range images, std::size_t rows) {
      multiply({rows,
                filters_,
                patch_,
                row_major(scratch.patches.data(), patch_),
                row_major(weights.address(), filters_),
                output.address() + output_offset(images),
                filters_,
                {bias.empty() ? nullptr : bias.address(), 0}});
    });
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    for (Scratch& scratch : scratch_) scratch.has_weights_grad = false;
    for_each_group(input, [&](Scratch& scratch, Range images, std::size_t rows) {
      const Strided grad = row_major(output_grad.address() + output_offset(images), filters_);
      float* sum = scratch.weights_grad.data();
      multiply({patch_,
                filters_,
                rows,
                row_major(scratch.patches.data(), patch_).transposed(),
                grad,
                sum,
                filters_,
                {scratch.has_weights_grad ? sum : nullptr, filters_}});
      scratch.has_weights_grad = true;
      if (input_grad.empty()) return;
      multiply({rows,
                patch_,
                filters_,
                grad,
                row_major(weights.address(), filters_).transposed(),
                scratch.patches_grad.data(),
                patch_,
                {}});
      fold(scratch.patches_grad.data(), images, input_grad.address());
    });
    add_up_weights_grad(weights_grad);
  }

 private:
  /// Enough patches to repay packing the weights.
  static constexpr std::size_t kGroupRows = 256;

  struct Scratch {
    std::vector<float> patches;  // [image, position, patch]; cells on the padding stay zero.
    std::vector<float> patches_grad;
    std::vector<float> weights_grad;  // Summed over this thread's images.
    bool has_weights_grad = false;
  };

  std::size_t parts(std::size_t images) const {
    return team_.parts(images, static_cast<double>(unfolded_ * filters_) / 16);
  }

  std::size_t output_offset(Range images) const {
    return images.begin * window_.positions() * filters_;
  }

  /// Calls body(scratch, images, count of patches) with each group's patches in `scratch`.
  template <class Body>
  void for_each_group(ConstFloats input, const Body& body) {
    const std::size_t count = input.size() / window_.image_size();
    const std::size_t threads = parts(count);
    team_.run(threads, [&](std::size_t thread) {
      const Range mine = even_part(count, threads, thread);
      for (std::size_t first = mine.begin; first < mine.end; first += group_) {
        const Range images{first, std::min(mine.end, first + group_)};
        unfold(input.address(), images, scratch_[thread].patches.data());
        body(scratch_[thread], images, images.size() * window_.positions());
      }
    });
  }

  void unfold(const float* input, Range images, float* patches) const {
    for (std::size_t n = images.begin; n < images.end; ++n, patches += unfolded_) {
      const float* image = input + n * window_.image_size();
      for_each_run(window_, [&](std::size_t cell, std::size_t pixel, std::size_t length) {
        copy_run(image + pixel, length, patches + cell);
      });
    }
  }

  void fold(const float* patches_grad, Range images, float* input_grad) const {
    for (std::size_t n = images.begin; n < images.end; ++n, patches_grad += unfolded_) {
      float* image = input_grad + n * window_.image_size();
      std::fill_n(image, window_.image_size(), 0.0F);
      for_each_run(window_, [&](std::size_t cell, std::size_t pixel, std::size_t length) {
#pragma omp simd
        for (std::size_t i = 0; i < length; ++i) image[pixel + i] += patches_grad[cell + i];
      });
    }
  }

  void add_up_weights_grad(Floats total) const {
    team_.split(total.size(), static_cast<double>(scratch_.size()), 64, [&](Range range) {
      float* sum = total.address();
      std::fill(sum + range.begin, sum + range.end, 0.0F);
      for (const Scratch& scratch : scratch_) {
        if (!scratch.has_weights_grad) continue;
        for (std::size_t i = range.begin; i < range.end; ++i) sum[i] += scratch.weights_grad[i];
      }
    });
  }

  Team team_;
  Sliding window_;
  std::size_t filters_;
  std::size_t patch_;
  std::size_t unfolded_;          // Floats in one image's patches.
  std::size_t group_;             // Images unfolded together.
  std::vector<Scratch> scratch_;  // One for each thread.
};

/// Takes the sparse way back while it is the faster.
class SkippingZeros final : public Convolution {
 public:
  SkippingZeros(std::unique_ptr<Convolution> dense, SparseBackward sparse, double most_density)
      : dense_(std::move(dense)), sparse_(std::move(sparse)), most_density_(most_density) {}

  void forward(ConstFloats input, ConstFloats weights, ConstFloats bias, Floats output) override {
    dense_->forward(input, weights, bias, output);
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    if (sparse_.density_of(output_grad) < most_density_)
      return sparse_.backward(input, weights, output_grad, weights_grad, input_grad);
    dense_->backward(input, weights, output_grad, weights_grad, input_grad);
  }

 private:
  std::unique_ptr<Convolution> dense_;
  SparseBackward sparse_;
  double most_density_;
};

}  // namespace

std::unique_ptr<Convolution> make_convolution(Team team, const Sliding& window, std::size_t filters,
                                              std::size_t max_images) {
  const bool winograd = suits_winograd(window, filters);
  std::unique_ptr<Convolution> dense =
      winograd ? make_winograd(team, window, filters)
               : std::make_unique<Unfolding>(team, window, filters, max_images);
  if (!SparseBackward::suits(window, filters)) return dense;
  return std::make_unique<SkippingZeros>(std::move(dense), SparseBackward(team, window, filters),
                                         winograd ? 0.15 : 0.35);
}

}  // namespace drover::cpu
