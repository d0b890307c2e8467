#include <cudnn.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "drover/core/cuda/blas.h"
#include "drover/core/cuda/cudnn.h"
#include "drover/core/cuda/launch.cuh"
#include "drover/core/device_array.h"

namespace drover::cuda {
namespace {

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(std::string("cuDNN failed: ") + cudnnGetErrorString(status) +
              "; `drover doctor` checks the GPUs, and -DDROVER_CUDNN=OFF builds without cuDNN");
}

template <class Handle, auto Create, auto Destroy>
Owned<Handle, Destroy> create() {
  Handle handle = nullptr;
  check_cudnn(Create(&handle));
  return Owned<Handle, Destroy>(handle);
}

int narrow(std::size_t size) {
  return static_cast<int>(size);
}

auto make_images(std::size_t count, std::size_t height, std::size_t width, std::size_t channels) {
  auto images =
      create<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>();
  check_cudnn(cudnnSetTensor4dDescriptor(images.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT,
                                         narrow(count), narrow(channels), narrow(height),
                                         narrow(width)));
  return images;
}

auto make_filters(const Sliding& window, std::size_t count) {
  auto filters =
      create<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor>();
  check_cudnn(cudnnSetFilter4dDescriptor(filters.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                         narrow(count), narrow(window.channels),
                                         narrow(window.kernel), narrow(window.kernel)));
  return filters;
}

/// With float32 tensors, TF32 is the most that cuDNN rounds, so it stands in for bfloat16.
auto make_sliding(const Sliding& window, Math math) {
  auto sliding = create<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
                        cudnnDestroyConvolutionDescriptor>();
  const int pad = narrow(window.padding);
  const int stride = narrow(window.stride);
  check_cudnn(cudnnSetConvolution2dDescriptor(sliding.get(), pad, pad, stride, stride, 1, 1,
                                              CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  check_cudnn(cudnnSetConvolutionMathType(
      sliding.get(), math == Math::fp32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH));
  return sliding;
}

/// A convolution of so many images, with an algorithm for each of its three products.
struct Plan {
  cudnnHandle_t handle;
  DeviceSpan<std::byte> workspace;
  decltype(make_images(0, 0, 0, 0)) input, output;
  decltype(make_filters({}, 0)) filters;
  decltype(make_sliding({}, {})) sliding;
  cudnnConvolutionFwdAlgo_t forward{};
  cudnnConvolutionBwdFilterAlgo_t to_filters{};
  cudnnConvolutionBwdDataAlgo_t to_input{};

  bool choose_algorithms() {
    return choose<cudnnConvolutionFwdAlgoPerf_t>(forward, cudnnGetConvolutionForwardAlgorithm_v7,
                                                 cudnnGetConvolutionForwardWorkspaceSize, input,
                                                 filters, output) &&
           choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
               to_filters, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
               cudnnGetConvolutionBackwardFilterWorkspaceSize, input, output, filters) &&
           choose<cudnnConvolutionBwdDataAlgoPerf_t>(
               to_input, cudnnGetConvolutionBackwardDataAlgorithm_v7,
               cudnnGetConvolutionBackwardDataWorkspaceSize, filters, output, input);
  }

  /// The one that cuDNN expects to be fastest, of those that repeat their bits and fit.
  template <class Estimate>
  bool choose(auto& chosen, auto rank, auto measure, const auto& a, const auto& b,
              const auto& result) const {
    std::array<Estimate, 16> ranked{};
    int count = 0;
    if (rank(handle, a.get(), b.get(), sliding.get(), result.get(), narrow(ranked.size()), &count,
             ranked.data()) != CUDNN_STATUS_SUCCESS) {
      return false;
    }
    return std::any_of(ranked.begin(), ranked.begin() + count, [&](const Estimate& estimate) {
      chosen = estimate.algo;
      std::size_t bytes = 0;  // The estimate's own may be for another precision.
      return estimate.status == CUDNN_STATUS_SUCCESS &&
             estimate.determinism == CUDNN_DETERMINISTIC &&
             measure(handle, a.get(), b.get(), sliding.get(), result.get(), chosen, &bytes) ==
                 CUDNN_STATUS_SUCCESS &&
             bytes <= workspace.size();
    });
  }
};

struct Call {
  enum class Result : std::size_t {
    output,
    filters_grad,
    input_grad
  };  // NOLINT(performance-enum-size): no padding.

  const Plan* plan;
  Result wanted;
  const float *a, *b;
  float* result;

  void operator()(cudaStream_t /*the handle's*/) const {
    const float one = 1;
    const float zero = 0;
    const auto run = [&](auto product, auto algorithm, const auto& of_a, const auto& of_b,
                         const auto& of_result) {
      check_cudnn(product(plan->handle, &one, of_a.get(), a, of_b.get(), b, plan->sliding.get(),
                          algorithm, plan->workspace.address(), plan->workspace.size(), &zero,
                          of_result.get(), result));
    };
    switch (wanted) {
      case Result::output:
        return run(cudnnConvolutionForward, plan->forward, plan->input, plan->filters,
                   plan->output);
      case Result::filters_grad:
        return run(cudnnConvolutionBackwardFilter, plan->to_filters, plan->input, plan->output,
                   plan->filters);
      case Result::input_grad:
        return run(cudnnConvolutionBackwardData, plan->to_input, plan->filters, plan->output,
                   plan->input);
    }
  }
};

/// On [row, column] of `to`.
struct Transpose {
  const float* from;
  float* to;
  std::size_t rows, columns;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t j) const {
    to[i * columns + j] = from[j * rows + i];
  }
};

class Library final : public Cudnn {
 public:
  Library(Device& device, Context& context, Math math)
      : device_(device), context_(context), math_(math) {
    cudaStream_t stream = context.stream();
    context.drain();
    handle_ = create<cudnnHandle_t, cudnnCreate, cudnnDestroy>();
    check_cudnn(cudnnSetStream(handle_.get(), stream));
  }
  ~Library() override { context_.drain(); }

  std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters,
                                           std::size_t max_images, Fallback fallback) override;

  /// Null if cuDNN cannot do it. It lasts as long as the graphs that may name it.
  const Plan* plan(const Sliding& w, std::size_t filters, std::size_t images) {
    const auto [found, is_new] = plans_.try_emplace(
        {images, w.height, w.width, w.channels, w.kernel, w.stride, w.padding, filters});
    std::optional<Plan>& plan = found->second;
    const std::size_t largest = images * std::max(w.image_size(), w.positions() * filters);
    if (is_new && largest <= std::numeric_limits<int>::max()) {
      context_.drain();  // Choosing a kernel may load it.
      plan = {handle_.get(),
              context_.workspace(),
              make_images(images, w.height, w.width, w.channels),
              make_images(images, w.out_height(), w.out_width(), filters),
              make_filters(w, filters),
              make_sliding(w, math_)};
      if (!plan->choose_algorithms()) plan.reset();
    }
    return plan ? &*plan : nullptr;
  }

 private:
  Device& device_;
  Context& context_;
  Math math_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<std::array<std::size_t, 8>, std::optional<Plan>> plans_;
};

/// cuDNN wants each filter's weights together, so they and their gradient are transposed.
class CudnnConvolution final : public Convolution {
 public:
  CudnnConvolution(Device& device, Context& context, Library& library, const Sliding& window,
                   std::size_t filters, Cudnn::Fallback fallback)
      : context_(context),
        library_(library),
        window_(window),
        filters_(filters),
        by_filter_(device, window.patch_size() * filters),
        make_fallback_(std::move(fallback)) {}

  void forward(ConstFloats input, ConstFloats weights, Epilogue epilogue, Floats output) override {
    const Plan* plan = plan_for(input);
    if (plan == nullptr) return fallback_->forward(input, weights, epilogue, output);
    transpose(weights, by_filter_.span(), filters_);
    add({plan, Call::Result::output, input.address(), by_filter_.span().address(),
         output.address()});
    finish_product(context_, epilogue, output, filters_);
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    const Plan* plan = plan_for(input);
    if (plan == nullptr)
      return fallback_->backward(input, weights, output_grad, weights_grad, input_grad);
    float* by_filter = by_filter_.span().address();
    add({plan, Call::Result::filters_grad, input.address(), output_grad.address(), by_filter});
    transpose(by_filter_.span(), weights_grad, window_.patch_size());
    if (input_grad.empty()) return;
    transpose(weights, by_filter_.span(), filters_);
    add({plan, Call::Result::input_grad, by_filter, output_grad.address(), input_grad.address()});
  }

 private:
  /// If there is none, there is a fallback.
  const Plan* plan_for(ConstFloats input) {
    const Plan* plan = library_.plan(window_, filters_, input.size() / window_.image_size());
    if (plan == nullptr && !fallback_) fallback_ = make_fallback_();
    return plan;
  }

  void add(const Call& call) { context_.add(Operation::library(call)); }

  void transpose(ConstFloats from, Floats to, std::size_t rows) {
    const std::size_t columns = by_filter_.span().size() / rows;
    launch(context_, Transpose{from.address(), to.address(), rows, columns}, rows, columns);
  }

  Context& context_;
  Library& library_;
  Sliding window_;
  std::size_t filters_;
  DeviceArray<float> by_filter_;
  Cudnn::Fallback make_fallback_;
  std::unique_ptr<Convolution> fallback_;
};

std::unique_ptr<Convolution> Library::convolution(const Sliding& window, std::size_t filters,
                                                  std::size_t max_images, Fallback fallback) {
  if (plan(window, filters, max_images) == nullptr) return fallback();
  return std::make_unique<CudnnConvolution>(device_, context_, *this, window, filters,
                                            std::move(fallback));
}

}  // namespace

std::string cudnn_version() {
  int major = 0;
  int minor = 0;
  cudnnGetProperty(MAJOR_VERSION, &major);
  cudnnGetProperty(MINOR_VERSION, &minor);
  return std::to_string(major) + '.' + std::to_string(minor);
}

std::unique_ptr<Cudnn> open_cudnn(Device& device, Context& context, Math math) {
  return std::make_unique<Library>(device, context, math);
}

}  // namespace drover::cuda
