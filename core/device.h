#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <typeinfo>

#include "drover/core/device_span.h"
#include "drover/core/immovable.h"
#include "drover/core/lanes.h"
#include "drover/core/operands.h"
#include "drover/core/portable.h"
#include "drover/core/range.h"

namespace drover {

/// One convolution's scratch space and code.
/// Weights are [kernel y, kernel x, channel, filter]. The count of images follows from `input`.
class Convolution : Immovable {
 public:
  virtual ~Convolution() = default;
  virtual void forward(ConstFloats input, ConstFloats weights, Epilogue epilogue,
                       Floats output) = 0;
  /// Overwrites both gradients; an empty `input_grad` is skipped.
  virtual void backward(ConstFloats input, ConstFloats weights, ConstFloats output_grad,
                        Floats weights_grad, Floats input_grad) = 0;
};

/// A queue of copies that runs beside a device's arithmetic. Host memory should be pinned, and
/// must be left alone until `finish`.
class Lane : Immovable {
 public:
  virtual ~Lane() = default;

  /// What the lane is given from now on waits for the arithmetic called so far.
  virtual void follow() = 0;
  /// Arithmetic called from now on waits for what the lane was given so far.
  virtual void lead() = 0;
  /// The host waits for the lane.
  virtual void finish() = 0;

  template <class T>
  void upload(std::span<const std::type_identity_t<T>> from, DeviceSpan<T> to) {
    copy(from.data(), to.first(from.size()).address(), from.size_bytes(), true);
  }
  template <class T>
  void download(DeviceSpan<const std::type_identity_t<T>> from, std::span<T> to) {
    copy(from.address(), to.data(), from.bytes(), false);
  }

 protected:
  virtual void copy(const void* from, void* to, std::size_t bytes, bool to_device) = 0;
};

/// Where arithmetic runs. Layers, losses and optimizers are written once against this.
///
/// Operations take effect in the order they were called, perhaps later; results are the same on
/// every call. One may allocate scratch space when it first meets a shape. A Device belongs to one
/// thread at a time.
class Device : Immovable {
 public:
  using Memory = std::unique_ptr<void, std::function<void(void*)>>;

  virtual ~Device() = default;

  virtual std::string name() const = 0;
  /// If true, a host address is a device address, and copies can be skipped.
  virtual bool uses_host_memory() const = 0;

  /// Zeroed, and aligned for any vector.
  virtual Memory allocate(std::size_t bytes) = 0;
  virtual double free_memory() = 0;
  /// Lets lanes copy to and from `host` without blocking, for as long as the result lives.
  virtual Memory pin(std::span<const std::byte> host) = 0;
  virtual std::unique_ptr<Lane> lane() = 0;

  /// `from` may be reused on return.
  template <class T>
  void upload(std::span<const std::type_identity_t<T>> from, DeviceSpan<T> to) {
    copy_in(from.data(), to.first(from.size()).address(), from.size_bytes());
  }
  /// `to` is complete on return.
  template <class T>
  void download(DeviceSpan<const std::type_identity_t<T>> from, std::span<T> to) {
    copy_out(from.address(), to.data(), from.bytes());
  }
  template <class T>
  void zero(DeviceSpan<T> span) {
    zero_bytes(span.address(), span.bytes());
  }

  /// Starts the operations called so far. A GPU holds them back until then, or until something
  /// waits for them, so that it can launch a step that recurs as one graph.
  virtual void submit() {}

  /// product = a b, and then the epilogue.
  virtual void multiply(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product) = 0;
  virtual void multiply(const SparseMatrix& a, const Matrix& b, Epilogue epilogue,
                        Floats product) = 0;
  /// product = transpose(a) b.
  virtual void multiply_transposed(const SparseMatrix& a, const Matrix& b, Floats product) = 0;

  virtual std::unique_ptr<Convolution> convolution(const Sliding& window, std::size_t filters,
                                                   std::size_t max_images) = 0;
  virtual void max_pool(const Sliding& window, ConstFloats input, Floats output) = 0;
  /// Each output's gradient goes to the first input that attains it.
  virtual void max_pool_backward(const Sliding& window, ConstFloats input, ConstFloats output,
                                 ConstFloats output_grad, Floats input_grad) = 0;

  /// Adds up the rows of a matrix that is as wide as `sum`.
  virtual void sum_rows(ConstFloats matrix, Floats sum) = 0;
  /// Waits for the result.
  virtual double squared_norm(ConstFloats values) = 0;
  /// Adds it to one number on the device, and does not wait.
  virtual void add_squared_norm(ConstFloats values, DeviceSpan<double> total) = 0;

  /// Calls kernel(i) for every i below `count`, in any order and at once. A kernel is a plain
  /// struct of numbers and device addresses with a DROVER_HOST_DEVICE call operator.
  ///
  /// If call i touches only element i of its arrays, the kernel can list them in `arrays(visit)`,
  /// as visit(x, y), and a GPU then moves four floats at a time. One that runs on rows and columns
  /// also lists those with an element for each column, in `column_arrays(visit)`.
  template <class Kernel>
  void for_each(std::size_t count, const Kernel& kernel) {
    static_assert(std::is_trivially_copyable_v<Kernel>);
    launch({typeid(Kernel), &kernel, count, 1, &run_elements<Kernel>});
  }
  /// Likewise for kernel(row, column).
  template <class Kernel>
  void for_each(std::size_t rows, std::size_t columns, const Kernel& kernel) {
    static_assert(std::is_trivially_copyable_v<Kernel>);
    launch({typeid(Kernel), &kernel, rows, columns, &run_rows<Kernel>});
  }
  /// Calls kernel.run(row, lanes) for every row, for a kernel that adds up along it. See lanes.h.
  template <RowKernel Kernel>
  void for_each_row(std::size_t rows, std::size_t columns, const Kernel& kernel) {
    static_assert(std::is_trivially_copyable_v<Kernel>);
    launch({typeid(Kernel), &kernel, rows, columns, &run_whole_rows<Kernel>});
  }

 protected:
  /// A kernel without its type. The CPU runs `on_host`, compiled where the kernel was known;
  /// another back end finds its own build of the kernel by `type`.
  struct Launch {
    const std::type_info& type;
    const void* kernel;
    std::size_t rows;
    std::size_t columns;
    void (*on_host)(const Launch& launch, Range rows);
  };

  virtual void launch(const Launch& launch) = 0;
  virtual void copy_in(const void* host, void* device, std::size_t bytes) = 0;
  virtual void copy_out(const void* device, void* host, std::size_t bytes) = 0;
  virtual void zero_bytes(void* device, std::size_t bytes) = 0;

 private:
  // A local copy of the kernel tells the compiler that stores do not change its fields.
  template <class Kernel>
  static void run_elements(const Launch& launch, Range elements) {
    const Kernel kernel = *static_cast<const Kernel*>(launch.kernel);
#pragma omp simd
    for (std::size_t i = elements.begin; i < elements.end; ++i) kernel(i);
  }

  template <class Kernel>
  static void run_rows(const Launch& launch, Range rows) {
    const Kernel kernel = *static_cast<const Kernel*>(launch.kernel);
    const std::size_t columns = launch.columns;
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
#pragma omp simd
      for (std::size_t column = 0; column < columns; ++column) kernel(row, column);
    }
  }

  template <class Kernel>
  static void run_whole_rows(const Launch& launch, Range rows) {
    const Kernel kernel = *static_cast<const Kernel*>(launch.kernel);
    for (std::size_t row = rows.begin; row < rows.end; ++row) kernel.run(row, OneLane());
  }
};

}  // namespace drover
