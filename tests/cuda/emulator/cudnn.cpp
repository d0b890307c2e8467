// cuDNN: float32 convolutions of channels-last images.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/product.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
struct cudnnContext {
  int device = 0;
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct {
  int count, channels, height, width;

  std::size_t size() const { return at(count, 0, 0); }
  std::size_t at(int n, int y, int x) const {
    return ((static_cast<std::size_t>(n) * height + y) * width + x) * channels;
  }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  int pad_y, pad_x, stride_y, stride_x;
  bool tf32 = true;  // As on any GPU that has it.
};
// NOLINTEND(readability-identifier-naming)

namespace drover::emulator {
namespace {

// Each ranking offers, best first, one algorithm that is not deterministic, one that wants too much
// workspace, and one that will do.
constexpr int kUnrepeatable = 0;
constexpr int kGreedy = 2;
constexpr int kUsable = 1;

enum Role : std::uint8_t { kInput, kFilters, kOutput };

/// One of the three arrays is made from the other two.
struct Convolution {
  std::array<cudnnTensorStruct, 3> shapes;
  std::array<const void*, 3> addresses;
  cudnnConvolutionStruct sliding;
  Role made;

  bool shapes_agree() const {
    const auto& [x, w, y] = shapes;
    return x.channels == w.channels && y.count == x.count && y.channels == w.count &&
           y.height == (x.height + 2 * sliding.pad_y - w.height) / sliding.stride_y + 1 &&
           y.width == (x.width + 2 * sliding.pad_x - w.width) / sliding.stride_x + 1;
  }

  /// Calls visit(offset in the input, in the filters, in the output) for each run of channels.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    const auto& [x, w, y] = shapes;
    for (int position = 0; position < y.count * y.height * y.width; ++position) {
      const int n = position / y.width / y.height;
      const int row = position / y.width % y.height;
      const int column = position % y.width;
      for (int cell = 0; cell < w.height * w.width; ++cell) {
        const int i = row * sliding.stride_y + cell / w.width - sliding.pad_y;
        const int j = column * sliding.stride_x + cell % w.width - sliding.pad_x;
        if (i < 0 || i >= x.height || j < 0 || j >= x.width) continue;
        for (int f = 0; f < w.count; ++f)
          visit(x.at(n, i, j), w.at(f, cell / w.width, cell % w.width), y.at(n, row, column) + f);
      }
    }
  }

  void run() const {
    std::array<std::vector<float>, 3> arrays;
    for (const Role role : {kInput, kFilters, kOutput}) {
      arrays[role].resize(shapes[role].size());
      if (role == made) continue;
      const auto* stored = static_cast<const float*>(open_storage(addresses[role]));
      std::transform(stored, stored + arrays[role].size(), arrays[role].begin(), [&](float value) {
        return rounded(value, sliding.tf32 ? kTf32Bits : kFp32Bits);
      });
    }
    const int channels = shapes[kInput].channels;
    for_each_run([&](std::size_t pixel, std::size_t cell, std::size_t output) {
      float* x = &arrays[kInput][pixel];
      float* w = &arrays[kFilters][cell];
      float& y = arrays[kOutput][output];
      if (made == kOutput) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int c = 0; c < channels; ++c) sum += x[c] * w[c];
        y += sum;
        return;
      }
      if (made == kFilters) std::swap(x, w);
#pragma omp simd
      for (int c = 0; c < channels; ++c) x[c] += w[c] * y;
    });
    std::ranges::copy(arrays[made], static_cast<float*>(open_storage(addresses[made])));
  }

  void enqueue(Stream& stream) const {
    ++stats().convolutions;
    const bool allocated =
        std::ranges::all_of(std::array{kInput, kFilters, kOutput}, [&](Role role) {
          return is_allocated(stream.device(), addresses[role],
                              shapes[role].size() * sizeof(float));
        });
    stream.add_kernel([kept = *this, allocated] {
      allocated ? kept.run() : crash("an operand of a convolution does not lie in one allocation");
      return true;
    });
  }
};

cudnnStatus_t dnn_call(cudnnHandle_t handle, const std::function<void()>& body) {
  const cudaError_t status = attempt([&] {
    if (handle->device != current_device())
      refuse(cudaErrorInvalidDevice, "the cuDNN handle is not of this thread's current device");
    body();
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

cudnnStatus_t convolve(cudnnHandle_t handle, const Convolution& convolution, int algorithm,
                       const void* alpha, const void* beta) {
  if (!convolution.shapes_agree()) return CUDNN_STATUS_BAD_PARAM;
  return dnn_call(handle, [&] {
    if (algorithm != kUsable) refuse(cudaErrorInvalidValue, "that algorithm should not be chosen");
    if (*static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0)
      refuse(cudaErrorNotSupported, "scaled convolutions are not emulated");
    const std::string kernel = "convolution " + std::to_string(convolution.made) + ' ' +
                               std::to_string(convolution.shapes[kOutput].size());
    find_current_stream(handle->stream)->launch({kernel, [convolution](Stream& stream) {
                                                   convolution.enqueue(stream);
                                                 }});
  });
}

template <class Estimate>
cudnnStatus_t rank(const cudnnTensorStruct& images, int* count, Estimate* ranked) {
  *count = 0;
  for (const int algorithm : {kUnrepeatable, kGreedy, kUsable}) {
    const bool refused = settings().fault == "no_convolution" && images.count % 2 == 1;
    Estimate& estimate = ranked[(*count)++] = {static_cast<decltype(Estimate::algo)>(algorithm)};
    estimate.status = refused ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
    estimate.determinism =
        algorithm == kUnrepeatable ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(int algorithm, std::size_t* bytes) {
  *bytes = algorithm == kGreedy ? std::size_t{1} << 40U : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(cudnnTensorStruct& tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
                       const cudnnTensorStruct& shape) {
  if (format != CUDNN_TENSOR_NHWC || type != CUDNN_DATA_FLOAT) return CUDNN_STATUS_NOT_SUPPORTED;
  tensor = shape;
  return std::min({shape.count, shape.channels, shape.height, shape.width}) > 0
             ? CUDNN_STATUS_SUCCESS
             : CUDNN_STATUS_BAD_PARAM;
}

template <class T>
cudnnStatus_t create(T** made) {
  *made = new T();
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* made) {
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

using Images = cudnnTensorDescriptor_t;
using Filters = cudnnFilterDescriptor_t;
using Sliding = cudnnConvolutionDescriptor_t;

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const cudaError_t status = attempt([&] { *handle = new cudnnContext{current_device()}; });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const std::unique_ptr<cudnnContext> owned(handle);
  return dnn_call(handle, [&] { synchronise(handle->device); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return dnn_call(handle, [&] { handle->stream = stream; });
}

cudnnStatus_t cudnnCreateTensorDescriptor(Images* made) {
  return create(made);
}
cudnnStatus_t cudnnCreateFilterDescriptor(Filters* made) {
  return create(made);
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(Sliding* made) {
  return create(made);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(Images made) {
  return destroy(made);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(Filters made) {
  return destroy(made);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(Sliding made) {
  return destroy(made);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(Images images, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(*images, format, type, {n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(Filters filters, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(*filters, format, type, {k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(Sliding sliding, int pad_y, int pad_x, int stride_y,
                                              int stride_x, int dilation_y, int dilation_x,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  *sliding = {pad_y, pad_x, stride_y, stride_x};
  return dilation_y == 1 && dilation_x == 1 && mode == CUDNN_CROSS_CORRELATION &&
                 type == CUDNN_DATA_FLOAT
             ? CUDNN_STATUS_SUCCESS
             : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnSetConvolutionMathType(Sliding sliding, cudnnMathType_t math) {
  sliding->tf32 = math != CUDNN_FMA_MATH;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Images x, Filters, Sliding,
                                                     Images, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranked) {
  return rank(*x, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, Images x, Images, Sliding, Filters, int, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  return rank(*x, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t, Filters, Images y, Sliding, Images, int, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  return rank(*y, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Images, Filters, Sliding,
                                                      Images, cudnnConvolutionFwdAlgo_t algorithm,
                                                      std::size_t* bytes) {
  return measure(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, Images, Images, Sliding, Filters, cudnnConvolutionBwdFilterAlgo_t algorithm,
    std::size_t* bytes) {
  return measure(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filters, Images, Sliding,
                                                           Images,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           std::size_t* bytes) {
  return measure(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Images of_x,
                                      const void* x, Filters of_w, const void* w, Sliding sliding,
                                      cudnnConvolutionFwdAlgo_t algorithm, void*, std::size_t,
                                      const void* beta, Images of_y, void* y) {
  return convolve(handle, {{*of_x, *of_w, *of_y}, {x, w, y}, *sliding, kOutput}, algorithm, alpha,
                  beta);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Images of_x,
                                             const void* x, Images of_y, const void* y,
                                             Sliding sliding,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void*,
                                             std::size_t, const void* beta, Filters of_w, void* w) {
  return convolve(handle, {{*of_x, *of_w, *of_y}, {x, w, y}, *sliding, kFilters}, algorithm, alpha,
                  beta);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filters of_w,
                                           const void* w, Images of_y, const void* y,
                                           Sliding sliding, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void*, std::size_t, const void* beta, Images of_x,
                                           void* x) {
  return convolve(handle, {{*of_x, *of_w, *of_y}, {x, w, y}, *sliding, kInput}, algorithm, alpha,
                  beta);
}

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION ? CUDNN_MAJOR : CUDNN_MINOR;
  return CUDNN_STATUS_SUCCESS;
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM"
                                          : "CUDNN_STATUS_EXECUTION_FAILED";
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
