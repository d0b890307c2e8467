#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <array>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "drover/core/operands.h"

// oneDNN, one thread at a time. A Team divides the work, as it does for Drover's own kernels, so a
// result depends only on the number of threads.
namespace drover::cpu {

using Layout = dnnl::memory::desc;

/// A float32 array with these extents and strides.
Layout strided_layout(std::initializer_list<std::size_t> extents,
                      std::initializer_list<std::size_t> strides);
/// The same extents, in the type that `math` asks for, and in whatever order oneDNN likes best.
Layout best_layout(const Layout& like, Math math = Math::fp32);
/// Likewise, but in the same order.
Layout same_order(const Layout& like, dnnl::memory::format_tag order, Math math);

/// Keeps oneDNN from starting threads of its own, while it lives.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  ~OneThread();

 private:
  int saved_;
};

const dnnl::engine& engine();
dnnl::primitive_attr attributes();

/// Passes over the kernels that are only for 1×1 windows. Given a stride, those of oneDNN 2.6 write
/// past their scratchpad.
template <class Description>
Description first_sound(Description kernel) {
  const auto unsound = [](std::string_view name) { return name.find("1x1") != name.npos; };
  while (unsound(kernel.impl_info_str()) && kernel.next_impl()) {
  }
  return kernel;
}

/// A primitive's descriptor. oneDNN 3 takes the arguments that oneDNN 2 took in a `desc`.
template <class Operation, class... Arguments>
typename Operation::primitive_desc describe(const Arguments&... arguments) {
  using Description = typename Operation::primitive_desc;
  const OneThread alone;
#if DNNL_VERSION_MAJOR >= 3
  return first_sound(Description(engine(), arguments..., attributes()));
#else
  return first_sound(Description(typename Operation::desc(arguments...), attributes(), engine()));
#endif
}

template <class Operation, class... Arguments>
typename Operation::primitive_desc describe_backward(
    const dnnl::convolution_forward::primitive_desc& forward, const Arguments&... arguments) {
  using Description = typename Operation::primitive_desc;
  const OneThread alone;
#if DNNL_VERSION_MAJOR >= 3
  return first_sound(Description(engine(), arguments..., forward, attributes()));
#else
  return first_sound(
      Description(typename Operation::desc(arguments...), attributes(), engine(), forward));
#endif
}

/// Room that one thread's primitives use in turn.
class Workspace {
 public:
  std::byte* at_least(std::size_t bytes);

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> lines_;
};

/// A primitive on the caller's own arrays. Any that it wants in another type or order is converted
/// on the way.
class Primitive {
 public:
  struct Array {
    int role;  ///< Such as DNNL_ARG_SRC.
    Layout layout;
  };

  /// The last array is the result.
  Primitive(const dnnl::primitive_desc& description, std::initializer_list<Array> arrays);

  /// The addresses are in the order of the arrays.
  void run(std::initializer_list<const float*> addresses, Workspace& workspace) const;

 private:
  struct Step {
    dnnl::primitive primitive;
    std::vector<dnnl_exec_arg_t> arguments;
  };
  struct Temporary {
    dnnl::memory memory;
    std::size_t offset;
  };

  dnnl::memory add_temporary(const Layout& layout);
  Step make_step(const dnnl::primitive_desc_base& description,
                 std::vector<dnnl_exec_arg_t> arguments);

  dnnl::stream stream_{engine()};
  std::vector<dnnl::memory> given_;
  std::vector<Temporary> temporaries_;
  std::size_t workspace_bytes_ = 0;
  std::vector<Step> steps_;
};

}  // namespace drover::cpu
