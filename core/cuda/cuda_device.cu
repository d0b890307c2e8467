#include <algorithm>
#include <limits>
#include <utility>

#include "drover/core/cuda/blas.h"
#include "drover/core/cuda/cuda_device.h"
#include "drover/core/cuda/cudnn.h"
#include "drover/core/cuda/launch.cuh"
#include "drover/core/cuda/sparse.h"
#include "drover/core/cuda/sum_kernels.cuh"
#include "drover/core/cuda/unfolding.h"
#include "drover/core/cuda/window_kernels.cuh"
#include "drover/core/device_array.h"

namespace drover::cuda {
namespace {

/// Kernels number a batch's pixels in 32 bits.
std::size_t count_of(std::size_t values, std::size_t channels) {
  if (values / channels > std::numeric_limits<int>::max()) {
    throw Error("a batch has more than 2^31 pixels, which the GPU cannot take; lower --batch");
  }
  return values / channels;
}

struct Memset {
  void* address;
  std::size_t bytes;

  void operator()(cudaStream_t stream) const { check(cudaMemsetAsync(address, 0, bytes, stream)); }
};

class CudaLane final : public Lane {
 public:
  explicit CudaLane(Context& context) : context_(context) {
    context_.select();
    stream_ = make_stream();
    event_ = make_event();
  }

  void follow() override { order(context_.stream(), stream_.get(), event_); }
  void lead() override { order(stream_.get(), context_.stream(), event_); }
  void finish() override { context_.wait(stream_.get()); }

 private:
  void copy(const void* from, void* to, std::size_t bytes, bool to_device) override {
    if (bytes == 0) return;
    context_.select();
    if (context_.copies_may_block) finish();  // Unlike the copy, this has a deadline.
    check(cudaMemcpyAsync(to, from, bytes,
                          to_device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost,
                          stream_.get()));
  }

  Context& context_;
  Stream stream_;
  Event event_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, std::string name, Math math, const KernelTable& kernels)
      : context_(ordinal, std::move(name)),
        math_(math),
        kernels_(kernels),
        blas_(context_, math),
        sparse_(*this, context_),
        row_sums_(*this, kRowSums),
        squares_(*this, kMostSquares + 1) {}

  Context& context() { return context_; }

  std::string name() const override { return context_.name(); }
  bool uses_host_memory() const override { return false; }
  Memory allocate(std::size_t bytes) override { return context_.allocate(bytes); }
  double free_memory() override { return context_.free_memory(); }
  std::unique_ptr<Lane> lane() override { return std::make_unique<CudaLane>(context_); }

  Memory pin(std::span<const std::byte> host) override {
    context_.select();
    if (host.empty()) return {};
    void* address = const_cast<std::byte*>(host.data());  // Only its pages are touched.
    if (cudaHostRegister(address, host.size(), cudaHostRegisterPortable) != cudaSuccess) {
      cudaGetLastError();  // Copies still work; they only stop overlapping.
      context_.copies_may_block = true;
      return {};
    }
    return {address, [this](void* pinned) {
              context_.quiesce();  // After a failure, copies may still be in flight.
              cudaHostUnregister(pinned);
            }};
  }

  void submit() override { context_.submit(); }

  void multiply(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product) override {
    product = product.first(a.rows * b.columns);
    if (product.empty()) return;
    if (a.columns > 0) return blas_.multiply(a, b, epilogue, product);
    zero(product);
    finish_product(context_, epilogue, product, b.columns);
  }

  void multiply(const SparseMatrix& a, const Matrix& b, Epilogue epilogue,
                Floats product) override {
    sparse_.multiply(a, b, epilogue, product);
  }

  void multiply_transposed(const SparseMatrix& a, const Matrix& b, Floats product) override {
    sparse_.multiply_transposed(a, b, product);
  }

  std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters,
                                           std::size_t max_images) override {
    const auto unfolding = [=, this] {
      return make_unfolding(*this, context_, blas_, window, filters, max_images);
    };
    if (!cudnn_) cudnn_ = open_cudnn(*this, context_, math_);  // Only now, for it is slow to load.
    return cudnn_ ? cudnn_->convolution(window, filters, max_images, unfolding) : unfolding();
  }

  void max_pool(const Sliding& window, ConstFloats input, Floats output) override {
    count_of(input.size(), window.channels);
    run(MaxPool{Window(window), input.address(), output.address()},
        count_of(output.size(), window.channels), window.channels);
  }

  void max_pool_backward(const Sliding& window, ConstFloats input, ConstFloats output,
                         ConstFloats output_grad, Floats input_grad) override {
    run(MaxPoolBackward{Window(window), input.address(), output.address(), output_grad.address(),
                        input_grad.address()},
        count_of(input.size(), window.channels), window.channels);
  }

  void sum_rows(ConstFloats matrix, Floats sum) override {
    const std::size_t width = sum.size();
    const std::size_t height = matrix.size() / width;
    const std::size_t parts =
        std::min({ceil_div(height, kTermsInThread), kTermsInWarp, kRowSums / width});
    if (height <= kTermsInWarp || parts < Warp::kLanes)
      return run(SumColumn{matrix.address(), sum.address(), height, width}, width);
    float* partial = row_sums_.span().address();
    run(SumRows{matrix.address(), partial, height, width, parts}, parts, width);
    run(SumColumn{partial, sum.address(), parts, width}, width);
  }

  double squared_norm(ConstFloats values) override {
    const DeviceSpan<double> total = squares_.span().subspan(kMostSquares, 1);
    reduce_squares(values, total, false);
    double result = 0;
    download(total, std::span(&result, 1));
    return result;
  }

  void add_squared_norm(ConstFloats values, DeviceSpan<double> total) override {
    reduce_squares(values, total, true);
  }

 private:
  // A sum has two stages. Each thread adds this many terms, until a stage has as many warps or rows
  // as fill any GPU.
  static constexpr std::size_t kTermsInThread = 32;
  static constexpr std::size_t kTermsInWarp = kTermsInThread * Warp::kLanes;
  static constexpr std::size_t kMostSquares = 4 * kTermsInWarp;
  static constexpr std::size_t kRowSums = 1 << 17;

  template <class Kernel>
  void run(const Kernel& kernel, std::size_t rows, std::size_t columns = 1) {
    cuda::launch(context_, kernel, rows, columns);
  }

  void reduce_squares(ConstFloats values, DeviceSpan<double> total, bool add) {
    const std::size_t stretch =
        std::max(kTermsInWarp, round_up(ceil_div(values.size(), kMostSquares), Warp::kLanes));
    const std::size_t parts = ceil_div(values.size(), stretch);
    double* squares = squares_.span().address();
    run(SumStretch<float>{values.address(), squares, values.size(), stretch, false}, parts);
    run(SumStretch<double>{squares, total.address(), parts, parts, add}, 1);
  }

  void launch(const Launch& call) override {
    const auto found = kernels_.find(call.type);
    if (found == kernels_.end()) {
      throw Error(std::string("the kernel ") + call.type.name() +
                  " was not built for the GPU; add it to the CUDA module, or use --device cpu");
    }
    found->second(context_, call.kernel, call.rows, call.columns);
  }

  void copy_in(const void* host, void* device, std::size_t bytes) override {
    copy(host, device, bytes, cudaMemcpyHostToDevice);
  }
  void copy_out(const void* device, void* host, std::size_t bytes) override {
    copy(device, host, bytes, cudaMemcpyDeviceToHost);
  }

  void copy(const void* from, void* to, std::size_t bytes, cudaMemcpyKind kind) {
    if (bytes == 0) return;
    cudaStream_t stream = context_.stream();
    context_.wait(stream);  // With pageable memory the call itself blocks, and has no deadline.
    check(cudaMemcpyAsync(to, from, bytes, kind, stream));
    context_.wait(stream);
  }

  void zero_bytes(void* device, std::size_t bytes) override {
    if (bytes > 0) context_.add(Operation::library(Memset{device, bytes}));
  }

  Context context_;
  Math math_;
  const KernelTable& kernels_;
  Blas blas_;
  std::unique_ptr<Cudnn> cudnn_;
  SparseProducts sparse_;
  DeviceArray<float> row_sums_;
  DeviceArray<double> squares_;
};

}  // namespace

std::unique_ptr<Device> make_device(int ordinal, std::string name, Math math,
                                    const KernelTable& kernels) {
  return std::make_unique<CudaDevice>(ordinal, std::move(name), math, kernels);
}

Context& context_of(Device& device) {
  return dynamic_cast<CudaDevice&>(device).context();
}

int oldest_architecture() {
#ifdef __CUDA_ARCH_LIST__
  return std::min({__CUDA_ARCH_LIST__}) / 10;
#else
  return 0;
#endif
}

}  // namespace drover::cuda
