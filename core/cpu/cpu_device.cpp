#include "drover/core/cpu/cpu_device.h"

#include <Eigen/Core>

#include <algorithm>
#include <cstring>
#include <future>
#include <limits>
#include <new>
#include <system_error>
#include <thread>
#include <vector>

#include "drover/core/cpu/convolution.h"
#include "drover/core/cpu/pooling.h"
#include "drover/core/cpu/product.h"
#include "drover/core/cpu/sparse.h"
#include "drover/core/cpu/team.h"
#include "drover/core/error.h"
#include "drover/core/pages.h"

namespace drover {
namespace {

/// OpenMP ends the process when it cannot start a thread, so they are tried first.
void require_threads(int count) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::vector<std::jthread> threads;
  try {
    while (std::ssize(threads) < count - 1) threads.emplace_back([released] { released.wait(); });
  } catch (const std::system_error&) {
    release.set_value();
    throw InputError("only " + std::to_string(threads.size() + 1) + " of " + std::to_string(count) +
                     " threads could be started; lower --threads, or raise ulimit -u or -v");
  }
  release.set_value();
}

class CpuLane final : public Lane {
 public:
  void follow() override {}
  void lead() override {}
  void finish() override {}

 private:
  void copy(const void* from, void* to, std::size_t bytes, bool) override {
    if (from != to && bytes > 0) std::memcpy(to, from, bytes);
  }
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, Math math)
      : team_(threads),
        math_(math == Math::bf16 && cpu_has_bf16() ? math : Math::fp32),
        library_(cpu::open_library(team_, math_)) {
    require_threads(threads);
  }

  std::string name() const override { return "cpu"; }
  bool uses_host_memory() const override { return true; }

  Memory allocate(std::size_t bytes) override {
    constexpr std::size_t kHugePage = 2 << 20;
    if (bytes >= kHugePage) {
      const auto pages = std::make_shared<Pages>(bytes);
      zero_bytes(pages->data(), bytes);  // So that they are taken now, and near these threads.
      return {pages->data(), [pages](void*) mutable { *pages = {}; }};
    }
    static constexpr std::align_val_t kCacheLine{64};
    Memory memory(::operator new(bytes, kCacheLine),
                  [](void* address) { ::operator delete(address, kCacheLine); });
    zero_bytes(memory.get(), bytes);
    return memory;
  }

  double free_memory() override { return std::numeric_limits<double>::infinity(); }
  Memory pin(std::span<const std::byte>) override { return {}; }
  std::unique_ptr<Lane> lane() override { return std::make_unique<CpuLane>(); }

  void multiply(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product) override {
    cpu::multiply(team_, *library_, math_, a, b, epilogue, product);
  }

  void multiply(const SparseMatrix& a, const Matrix& b, Epilogue epilogue,
                Floats product) override {
    cpu::multiply(team_, a, b, epilogue, product);
  }

  void multiply_transposed(const SparseMatrix& a, const Matrix& b, Floats product) override {
    cpu::multiply_transposed(team_, a, b, product);
  }

  std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters,
                                           std::size_t /*max_images*/) override {
    return cpu::make_convolution(team_, *library_, math_, window, filters);
  }

  void max_pool(const Sliding& window, ConstFloats input, Floats output) override {
    cpu::max_pool(team_, window, input, output);
  }

  void max_pool_backward(const Sliding& window, ConstFloats input, ConstFloats output,
                         ConstFloats output_grad, Floats input_grad) override {
    cpu::max_pool_backward(team_, window, input, output, output_grad, input_grad);
  }

  void sum_rows(ConstFloats matrix, Floats sum) override {
    const std::size_t width = sum.size();
    const std::size_t height = matrix.size() / width;
    team_.split(width, static_cast<double>(height) / 4, 16, [&](Range columns) {
      float* total = sum.address();
      std::fill(total + columns.begin, total + columns.end, 0.0F);
      for (std::size_t i = 0; i < height; ++i) {
        const float* row = matrix.address() + i * width;
#pragma omp simd
        for (std::size_t j = columns.begin; j < columns.end; ++j) total[j] += row[j];
      }
    });
  }

  double squared_norm(ConstFloats values) override {
    constexpr std::size_t kBlock = 4096;  // Short enough for a float to hold its sum well.
    [[maybe_unused]] const cpu::FlushDenormals flush;
    double sum = 0;
    for (std::size_t first = 0; first < values.size(); first += kBlock) {
      const auto count = static_cast<Eigen::Index>(std::min(kBlock, values.size() - first));
      const Eigen::Map<const Eigen::VectorXf> block(values.address() + first, count);
      const float quick = block.squaredNorm();
      sum += std::isinf(quick) ? block.cast<double>().squaredNorm() : quick;
    }
    return sum;
  }

  void add_squared_norm(ConstFloats values, DeviceSpan<double> total) override {
    *total.address() += squared_norm(values);
  }

 private:
  void launch(const Launch& launch) override {
    // Elements are cut at cache lines; rows are wide enough as they are.
    team_.split(launch.rows, static_cast<double>(launch.columns) / 2, launch.columns == 1 ? 64 : 1,
                [&](Range rows) { launch.on_host(launch, rows); });
  }

  /// Calls visit(first, count) for each thread's share of some bytes, if they are many.
  template <class Visit>
  void split_bytes(std::size_t bytes, const Visit& visit) const {
    if (bytes == 0) return;
    team_.split(bytes, 1.0 / 16, 256, [&](Range part) { visit(part.begin, part.size()); });
  }

  void copy_in(const void* host, void* device, std::size_t bytes) override {
    copy_out(host, device, bytes);
  }
  void copy_out(const void* from, void* to, std::size_t bytes) override {
    split_bytes(bytes, [&](std::size_t first, std::size_t count) {
      std::memcpy(static_cast<std::byte*>(to) + first, static_cast<const std::byte*>(from) + first,
                  count);
    });
  }
  void zero_bytes(void* device, std::size_t bytes) override {
    split_bytes(bytes, [&](std::size_t first, std::size_t count) {
      std::memset(static_cast<std::byte*>(device) + first, 0, count);
    });
  }

  cpu::Team team_;
  Math math_;
  std::unique_ptr<cpu::Library> library_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(int threads, Math math) {
  return std::make_unique<CpuDevice>(threads, math);
}

bool cpu_has_bf16() {
  return cpu::bf16_unit() != cpu::Bf16Unit::none;
}

}  // namespace drover
