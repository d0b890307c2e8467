#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "drover/core/cuda/cuda_device.h"
#include "drover/core/cuda/kernels.cuh"
#include "drover/core/cuda/launch.cuh"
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

SparseRows rows_of(const SparseMatrix& a) {
  return {a.starts.address(), a.columns.address(), a.values.address(), a.rows.address(),
          a.rows.size()};
}

class CudaLane final : public Lane {
 public:
  explicit CudaLane(Context& context) : context_(context) {
    context_.stream();
    stream_ = make_stream();
    event_ = make_event();
  }

  void follow() override { order(context_.stream(), stream_.get(), event_); }
  void lead() override { order(stream_.get(), context_.stream(), event_); }
  void finish() override { context_.wait(stream_.get()); }

 private:
  void copy(const void* from, void* to, std::size_t bytes, bool to_device) override {
    if (bytes == 0) return;
    context_.stream();
    if (context_.copies_may_block) finish();  // Unlike the copy, this has a deadline.
    check(cudaMemcpyAsync(to, from, bytes,
                          to_device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost,
                          stream_.get()));
  }

  Context& context_;
  Stream stream_;
  Event event_;
};

/// Convolution as a product of patches and weights, some images at a time.
class CudaConvolution final : public Convolution {
 public:
  CudaConvolution(Device& device, const Sliding& window, std::size_t filters,
                  std::size_t max_images)
      : device_(device),
        context_(context_of(device)),
        window_(window),
        filters_(filters),
        group_(std::clamp<std::size_t>(
            kMostFloats / std::max(window.positions() * window.patch_size(), window.image_size()),
            1, max_images)),
        patches_(device, group_ * window.positions() * window.patch_size()) {}

  void forward(ConstFloats input, ConstFloats weights, ConstFloats bias, Floats output) override {
    for_each_group(input, [&](const Matrix& patches, Range, Range outputs) {
      device_.multiply(patches, {weights, patches.columns, filters_}, bias, outputs.of(output));
    });
  }

  void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                Floats weights_grad, Floats input_grad) override {
    for_each_group(input, [&](const Matrix& patches, Range inputs, Range outputs) {
      const Matrix grad{outputs.of(output_grad), patches.rows, filters_};
      context_.multiply(patches.transposed(), grad, weights_grad, inputs.begin > 0);
      if (input_grad.empty()) return;
      // The patches have served, and make room for their gradient.
      context_.multiply(grad, Matrix{weights, patches.columns, filters_}.transposed(),
                        patches_.span(), false);
      launch(context_,
             Fold{Window(window_), patches_.span().address(), inputs.of(input_grad).address()},
             inputs.size() / window_.channels, window_.channels);
    });
  }

 private:
  static constexpr std::size_t kMostFloats = std::size_t{1} << 24U;

  /// Calls body(patches, range of the input, range of the output).
  template <class Body>
  void for_each_group(ConstFloats input, const Body& body) {
    const std::size_t size = window_.image_size();
    const std::size_t count = input.size() / size;
    for (std::size_t first = 0; first < count; first += group_) {
      const std::size_t last = std::min(count, first + group_);
      const Matrix patches{patches_.span(), (last - first) * window_.positions(),
                           window_.patch_size()};
      launch(context_,
             Unfold{Window(window_), input.address() + first * size, patches_.span().address()},
             patches.rows, patches.columns);
      const std::size_t out = window_.positions() * filters_;
      body(patches, Range{first * size, last * size}, Range{first * out, last * out});
    }
  }

  Device& device_;
  Context& context_;
  Sliding window_;
  std::size_t filters_;
  std::size_t group_;
  DeviceArray<float> patches_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, std::string name, Math math, const KernelTable& kernels)
      : context_(ordinal, std::move(name), math),
        kernels_(kernels),
        row_sums_(*this, kRowSums),
        squares_(*this, kSquares + kPartials + 1) {}

  Context& context() { return context_; }

  std::string name() const override { return context_.name(); }
  bool uses_host_memory() const override { return false; }
  Memory allocate(std::size_t bytes) override { return context_.allocate(bytes); }
  double free_memory() override { return context_.free_memory(); }
  std::unique_ptr<Lane> lane() override { return std::make_unique<CudaLane>(context_); }

  Memory pin(std::span<const std::byte> host) override {
    context_.stream();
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

  void multiply(const Matrix& a, const Matrix& b, ConstFloats bias, Floats product) override {
    if (!bias.empty())
      run(RepeatRow{bias.address(), product.address(), b.columns}, a.rows, b.columns);
    context_.multiply(a, b, product, !bias.empty());
  }

  void multiply(const SparseMatrix& a, const Matrix& b, ConstFloats bias, Floats product) override {
    run(SparseGather{rows_of(a), b.values.address(), bias.empty() ? nullptr : bias.address(),
                     product.address(), b.columns},
        a.rows.size(), b.columns);
  }

  void multiply_transposed(const SparseMatrix& a, const Matrix& b, Floats product) override {
    const std::size_t owners = std::bit_ceil(ceil_div(std::size_t{256}, b.columns));
    zero(product);
    run(SparseScatter{rows_of(a), b.values.address(), product.address(), b.columns,
                      static_cast<std::uint32_t>(owners - 1)},
        owners, b.columns);
  }

  std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters,
                                           std::size_t max_images) override {
    return std::make_unique<CudaConvolution>(*this, window, filters, max_images);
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
    const std::size_t parts = std::min({height / 128, kRowSums / width, std::size_t{512}});
    if (parts < 2) return run(SumRows{matrix.address(), sum.address(), height, width, 1}, 1, width);
    float* partial = row_sums_.span().address();
    run(SumRows{matrix.address(), partial, height, width, parts}, parts, width);
    run(SumRows{partial, sum.address(), parts, width, 1}, 1, width);
  }

  double squared_norm(ConstFloats values) override {
    const DeviceSpan<double> total = squares_.span().subspan(kSquares + kPartials, 1);
    reduce_squares(values, total, false);
    double result = 0;
    download(total, std::span(&result, 1));
    return result;
  }

  void add_squared_norm(ConstFloats values, DeviceSpan<double> total) override {
    reduce_squares(values, total, true);
  }

 private:
  static constexpr std::size_t kRowSums = 1 << 16;
  static constexpr std::size_t kPartials = 128;
  static constexpr std::size_t kSquares = kPartials * kPartials * 2;

  template <class Kernel>
  void run(const Kernel& kernel, std::size_t rows, std::size_t columns = 1) {
    cuda::launch(context_, kernel, rows, columns);
  }

  void reduce_squares(ConstFloats values, DeviceSpan<double> total, bool add) {
    double* squares = squares_.span().address();
    double* partials = squares + kSquares;
    const std::size_t many = std::min(ceil_div(values.size(), 32), kSquares);
    const std::size_t few = std::min(ceil_div(many, 64), kPartials);
    run(SumSquares{values.address(), squares, values.size(), many}, many);
    run(SumPartials{squares, partials, many, few, false}, few);
    run(SumPartials{partials, total.address(), few, 1, add}, 1);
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
    if (bytes > 0) check(cudaMemsetAsync(device, 0, bytes, context_.stream()));
  }

  Context context_;
  const KernelTable& kernels_;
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
