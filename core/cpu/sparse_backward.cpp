#include "drover/core/cpu/sparse_backward.h"

#include <algorithm>
#include <array>
#include <utility>

namespace drover::cpu {
namespace {

constexpr std::size_t kMostPackets = 12;

/// kRowProducts[p - 1] handles p packets.
constexpr auto kRowProducts = []<std::size_t... I>(std::index_sequence<I...>) {
  return std::array{&multiply_row<I + 1>...};
}
(std::make_index_sequence<kMostPackets>());

/// Calls visit(offset, product) for pieces of a run that each fit in the registers.
template <class Visit>
void for_each_piece(std::size_t run, const Visit& visit) {
  const std::size_t pieces = ceil_div(run, kMostPackets * kLanes);
  for (std::size_t index = 0; index < pieces; ++index) {
    const Range piece = even_part(run, pieces, index, kLanes);
    visit(piece.begin, kRowProducts[piece.size() / kLanes - 1]);
  }
}

}  // namespace

bool SparseBackward::suits(const Sliding& w, std::size_t filters) {
  constexpr std::size_t kMostFloats = 1 << 20;  // Beyond that, an image is far from any cache.
  const std::size_t padded = (w.height + 2 * w.padding) * (w.width + 2 * w.padding) * w.channels;
  const std::size_t run = w.kernel * w.channels;
  return run % 16 == 0 && run >= 48 &&
         std::max({padded, w.positions() * filters, run * filters}) <= kMostFloats;
}

SparseBackward::SparseBackward(Team team, const Sliding& w, std::size_t filters)
    : team_(team),
      window_(w),
      filters_(filters),
      run_(w.kernel * w.channels),
      pitch_((w.width + 2 * w.padding) * w.channels),
      padded_size_((w.height + 2 * w.padding) * pitch_),
      weights_(w.patch_size() * filters),
      scratch_(team.size(),
               {Packed(padded_size_), Packed(padded_size_), Packed(w.patch_size() * filters),
                std::vector<Nonzero>(w.positions() * filters),
                std::vector<std::span<const Nonzero>>(w.positions()),
                std::vector<Nonzero>(w.positions() * filters), std::vector<std::size_t>(filters)}) {
  for (std::size_t y = 0; y < w.out_height(); ++y) {
    for (std::size_t x = 0; x < w.out_width(); ++x)
      corners_.push_back(static_cast<std::uint32_t>((y * pitch_ + x * w.channels) * w.stride));
  }
}

double SparseBackward::density_of(ConstFloats output_grad) const {
  const std::size_t rows = output_grad.size() / filters_;
  return rows > 0 ? density(row_major(output_grad.address(), filters_), rows, filters_) : 1;
}

template <class Visit>
void SparseBackward::for_each_row(const Visit& visit) const {
  const Sliding& w = window_;
  for (std::size_t y = 0; y < w.height; ++y)
    visit(y * w.width * w.channels, (y + w.padding) * pitch_ + w.padding * w.channels);
}

template <class Visit>
void SparseBackward::for_each_weight(const Visit& visit) const {
  for (std::size_t y = 0; y < window_.kernel; ++y) {
    for (std::size_t f = 0; f < filters_; ++f) {
      for (std::size_t i = 0; i < run_; ++i)
        visit((y * run_ + i) * filters_ + f, (y * filters_ + f) * run_ + i);
    }
  }
}

void SparseBackward::backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                              Floats weights_grad, Floats input_grad) {
  for_each_weight([to = weights_.data(), from = weights.address()](
                      std::size_t theirs, std::size_t ours) { to[ours] = from[theirs]; });
  const std::size_t size = window_.image_size();
  const std::size_t outputs = window_.positions() * filters_;
  const std::size_t images = input.size() / size;
  const std::size_t threads = team_.parts(images, static_cast<double>(outputs * run_) / 16);
  team_.run(threads, [&](std::size_t thread) {
    Scratch& scratch = scratch_[thread];
    std::fill_n(scratch.weights_grad.data(), weights_grad.size(), 0.0F);
    const Range mine = even_part(images, threads, thread);
    for (std::size_t n = mine.begin; n < mine.end; ++n) {
      sort_nonzeros(output_grad.address() + n * outputs, scratch);
      add_weights_grad(input.address() + n * size, scratch);
      if (!input_grad.empty()) make_input_grad(input_grad.address() + n * size, scratch);
    }
  });

  float* total = scratch_[0].weights_grad.data();
  for (std::size_t thread = 1; thread < threads; ++thread) {
    const float* part = scratch_[thread].weights_grad.data();
    for (std::size_t i = 0; i < weights_grad.size(); ++i) total[i] += part[i];
  }
  for_each_weight([=, to = weights_grad.address()](std::size_t theirs, std::size_t ours) {
    to[theirs] = total[ours];
  });
}

void SparseBackward::sort_nonzeros(const float* output_grad, Scratch& scratch) const {
  const std::size_t positions = corners_.size();
  Nonzero* next = scratch.by_position.data();
  for (std::size_t p = 0; p < positions; ++p) {
    scratch.at_position[p] = list_nonzeros(output_grad + p * filters_, filters_, 1, next);
    next += scratch.at_position[p].size();
  }
  std::ranges::fill(scratch.counts, 0);
  next = scratch.by_position.data();
  for (std::size_t p = 0; p < positions; ++p) {
    for (const Nonzero* end = next + scratch.at_position[p].size(); next != end; ++next) {
      const std::size_t filter = next->offset;
      scratch.by_filter[filter * positions + scratch.counts[filter]++] = {next->value, corners_[p]};
      next->offset = static_cast<std::uint32_t>(filter * run_);
    }
  }
}

/// A filter's gradient is the sum of the patches at its nonzeros.
void SparseBackward::add_weights_grad(const float* image, Scratch& scratch) const {
  float* padded = scratch.image.data();
  for_each_row([&](std::size_t plain, std::size_t framed) {
    std::copy_n(image + plain, window_.width * window_.channels, padded + framed);
  });
  for_each_piece(run_, [&](std::size_t offset, auto product) {
    float* sums = scratch.weights_grad.data() + offset;
    for (std::size_t f = 0; f < filters_; ++f) {
      const std::span nonzeros(&scratch.by_filter[f * corners_.size()], scratch.counts[f]);
      for (std::size_t y = 0; y < window_.kernel && !nonzeros.empty(); ++y) {
        float* sum = sums + (y * filters_ + f) * run_;
        product(nonzeros, padded + y * pitch_ + offset, sum, sum);
      }
    }
  });
}

/// A patch's gradient is the sum of the filters at its nonzeros.
void SparseBackward::make_input_grad(float* image_grad, Scratch& scratch) {
  float* padded = scratch.image_grad.data();
  std::fill_n(padded, padded_size_, 0.0F);
  for_each_piece(run_, [&](std::size_t offset, auto product) {
    for (std::size_t y = 0; y < window_.kernel; ++y) {
      const float* filters = weights_.data() + y * filters_ * run_ + offset;
      for (std::size_t p = 0; p < corners_.size(); ++p) {
        float* sum = padded + corners_[p] + y * pitch_ + offset;
        if (!scratch.at_position[p].empty()) product(scratch.at_position[p], filters, sum, sum);
      }
    }
  });
  for_each_row([&](std::size_t plain, std::size_t framed) {
    std::copy_n(padded + framed, window_.width * window_.channels, image_grad + plain);
  });
}

}  // namespace drover::cpu
