#include "drover/core/cpu/library.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "drover/core/cpu/dnnl.h"

namespace drover::cpu {
namespace {

using Order = dnnl::memory::format_tag;

Layout channels_last(std::size_t count, std::size_t height, std::size_t width,
                     std::size_t channels) {
  return strided_layout({count, channels, height, width},
                        {height * width * channels, 1, width * channels, channels});
}

/// A convolution of so many images. Each product is made when it is first wanted.
class ConvolutionPrimitives {
 public:
  ConvolutionPrimitives(const Sliding& w, std::size_t filters, std::size_t images, Math math)
      : math_(math),
        input_(channels_last(images, w.height, w.width, w.channels)),
        output_(channels_last(images, w.out_height(), w.out_width(), filters)),
        weights_(
            strided_layout({filters, w.channels, w.kernel, w.kernel},
                           {1, filters, w.kernel * w.channels * filters, w.channels * filters})),
        strides_(2, static_cast<dnnl::memory::dim>(w.stride)),
        padding_(2, static_cast<dnnl::memory::dim>(w.padding)),
        description_(describe<dnnl::convolution_forward>(
            dnnl::prop_kind::forward_training, kDirect, rounded(input_),
            best_layout(weights_, math), output_, strides_, padding_, padding_)),
        forward_(description_,
                 {{DNNL_ARG_SRC, input_}, {DNNL_ARG_WEIGHTS, weights_}, {DNNL_ARG_DST, output_}}) {}

  const Primitive& forward() const { return forward_; }

  const Primitive& to_weights() {
    if (to_weights_) return *to_weights_;
    return to_weights_.emplace(Primitive(
        describe_backward<dnnl::convolution_backward_weights>(
            description_, kDirect, rounded(input_), best_layout(weights_), rounded(output_),
            strides_, padding_, padding_),
        {{DNNL_ARG_SRC, input_}, {DNNL_ARG_DIFF_DST, output_}, {DNNL_ARG_DIFF_WEIGHTS, weights_}}));
  }

  const Primitive& to_input() {
    if (to_input_) return *to_input_;
    return to_input_.emplace(Primitive(
        describe_backward<dnnl::convolution_backward_data>(
            description_, kDirect, input_, best_layout(weights_, math_), rounded(output_), strides_,
            padding_, padding_),
        {{DNNL_ARG_WEIGHTS, weights_}, {DNNL_ARG_DIFF_DST, output_}, {DNNL_ARG_DIFF_SRC, input_}}));
  }

 private:
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  Layout rounded(const Layout& images) const { return same_order(images, Order::nhwc, math_); }

  Math math_;
  Layout input_, output_, weights_;
  dnnl::memory::dims strides_, padding_;
  dnnl::convolution_forward::primitive_desc description_;
  Primitive forward_;
  std::optional<Primitive> to_weights_, to_input_;
};

/// Each thread takes some of the images.
class DirectConvolution final : public Convolution {
 public:
  DirectConvolution(Team team, std::span<Workspace> workspaces, const Sliding& window,
                    std::size_t filters, Math math)
      : team_(team),
        workspaces_(workspaces),
        window_(window),
        filters_(filters),
        math_(math),
        threads_(team.size()) {}

  void forward(ConstFloats input, ConstFloats weights, Epilogue epilogue, Floats output) override {
    for_each_share(input, [&](std::size_t thread, ConvolutionPrimitives& mine, Range in,
                              Range out) {
      mine.forward().run({in.of(input).address(), weights.address(), out.of(output).address()},
                         workspaces_[thread]);
      finish_product(epilogue, out.of(output).address(), out.size() / filters_, filters_, filters_);
    });
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    const std::size_t threads = for_each_share(
        input, [&](std::size_t thread, ConvolutionPrimitives& mine, Range in, Range out) {
          std::vector<float>& own = threads_[thread].weights_grad;
          if (thread > 0) own.resize(weights_grad.size());
          const float* dy = out.of(output_grad).address();
          mine.to_weights().run(
              {in.of(input).address(), dy, thread > 0 ? own.data() : weights_grad.address()},
              workspaces_[thread]);
          if (input_grad.empty()) return;
          mine.to_input().run({weights.address(), dy, in.of(input_grad).address()},
                              workspaces_[thread]);
        });
    team_.split(weights_grad.size(), static_cast<double>(threads), 64, [&](Range range) {
      float* sum = weights_grad.address();
      for (const Thread& thread : std::span(threads_).subspan(1, threads - 1)) {
        for (std::size_t i = range.begin; i < range.end; ++i) sum[i] += thread.weights_grad[i];
      }
    });
  }

 private:
  struct Thread {
    std::map<std::size_t, ConvolutionPrimitives> primitives;  // By the count of images.
    std::vector<float> weights_grad;                          // Of its images; the first has none.
  };

  /// Calls body(thread, primitives, range of the input, range of the output). Returns the threads.
  template <class Body>
  std::size_t for_each_share(ConstFloats input, const Body& body) {
    const std::size_t in = window_.image_size();
    const std::size_t out = window_.positions() * filters_;
    const std::size_t count = input.size() / in;
    const std::size_t threads =
        team_.parts(count, static_cast<double>(out * window_.patch_size()) / 16);
    team_.run(threads, [&](std::size_t thread) {
      const Range mine = even_part(count, threads, thread);
      auto& primitives =
          threads_[thread]
              .primitives.try_emplace(mine.size(), window_, filters_, mine.size(), math_)
              .first->second;
      body(thread, primitives, Range{mine.begin * in, mine.end * in},
           Range{mine.begin * out, mine.end * out});
    });
    return threads;
  }

  Team team_;
  std::span<Workspace> workspaces_;
  Sliding window_;
  std::size_t filters_;
  Math math_;
  std::vector<Thread> threads_;
};

class Dnnl final : public Library {
 public:
  Dnnl(Team team, Math math)
      : team_(team), math_(math), workspaces_(team.size()), products_(team.size()) {}

  void multiply(std::size_t thread, const Gemm& g) override {
    const Shape shape{
        g.m,       g.n, g.k, g.a.row_stride, g.a.column_stride, g.b.row_stride, g.b.column_stride,
        g.c_stride};
    auto found = products_[thread].find(shape);
    if (found == products_[thread].end())
      found = products_[thread].emplace(shape, make_product(g)).first;
    found->second.run({g.a.values, g.b.values, g.c}, workspaces_[thread]);
  }

  std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters) override {
    // An image's own few channels fill too little of a vector of bfloat16 to repay rounding them.
    return std::make_unique<DirectConvolution>(team_, workspaces_, window, filters,
                                               window.channels < 16 ? Math::fp32 : math_);
  }

 private:
  using Shape = std::array<std::size_t, 8>;

  Primitive make_product(const Gemm& g) const {
    const Layout a = strided_layout({g.m, g.k}, {g.a.row_stride, g.a.column_stride});
    const Layout b = strided_layout({g.k, g.n}, {g.b.row_stride, g.b.column_stride});
    const Layout c = strided_layout({g.m, g.n}, {g.c_stride, 1});
    const auto rounded = [&](const Layout& layout, const Strided& matrix) {
      if (math_ != Math::bf16) return layout;
      return same_order(layout, matrix.column_stride == 1 ? Order::ab : Order::ba, math_);
    };
    return {describe<dnnl::matmul>(rounded(a, g.a), rounded(b, g.b), c),
            {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}}};
  }

  Team team_;
  Math math_;
  std::vector<Workspace> workspaces_;                 // By thread.
  std::vector<std::map<Shape, Primitive>> products_;  // By thread.
};

}  // namespace

std::unique_ptr<Library> open_library(Team team, Math math) {
  return std::make_unique<Dnnl>(team, math);
}

Bf16Unit bf16_unit() {
  // Each instruction set's bits include those of the sets below it.
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  if (has(dnnl::cpu_isa::avx512_core_amx)) return Bf16Unit::amx;
  return has(dnnl::cpu_isa::avx512_core_bf16) ? Bf16Unit::avx512 : Bf16Unit::none;
}

}  // namespace drover::cpu
