#include "drover/core/cpu/dnnl.h"

#include <omp.h>

#include <optional>

#include "drover/core/arithmetic.h"

namespace drover::cpu {
namespace {

using Type = dnnl::memory::data_type;

dnnl::memory::dims extents_of(const Layout& layout) {
#if DNNL_VERSION_MAJOR >= 3
  return layout.get_dims();
#else
  return layout.dims();
#endif
}

}  // namespace

Layout strided_layout(std::initializer_list<std::size_t> extents,
                      std::initializer_list<std::size_t> strides) {
  return {dnnl::memory::dims(extents.begin(), extents.end()), Type::f32,
          dnnl::memory::dims(strides.begin(), strides.end())};
}

Layout best_layout(const Layout& like, Math math) {
  return same_order(like, dnnl::memory::format_tag::any, math);
}

Layout same_order(const Layout& like, dnnl::memory::format_tag order, Math math) {
  return {extents_of(like), math == Math::bf16 ? Type::bf16 : Type::f32, order};
}

OneThread::OneThread() : saved_(omp_get_max_threads()) {
  omp_set_num_threads(1);
}

OneThread::~OneThread() {
  omp_set_num_threads(saved_);
}

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr made;
  made.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // So that any thread may run it.
  return made;
}

std::byte* Workspace::at_least(std::size_t bytes) {
  if (bytes > lines_.size() * sizeof(Line))
    lines_ = std::vector<Line>(ceil_div(bytes, sizeof(Line)));
  return reinterpret_cast<std::byte*>(lines_.data());
}

Primitive::Primitive(const dnnl::primitive_desc& description, std::initializer_list<Array> arrays) {
  const OneThread alone;
  const auto conversion = [&](const dnnl::memory& from, const dnnl::memory& to) {
    return make_step(dnnl::reorder::primitive_desc(from, to, attributes()),
                     {{DNNL_ARG_FROM, from.get()}, {DNNL_ARG_TO, to.get()}});
  };
  std::vector<dnnl_exec_arg_t> arguments;
  std::optional<Step> last;
  for (const auto& [role, layout] : arrays) {
    const dnnl::memory given = given_.emplace_back(layout, engine(), nullptr);
    const Layout wanted = description.query_md(dnnl::query::exec_arg_md, role);
    const dnnl::memory used = wanted == layout ? given : add_temporary(wanted);
    arguments.push_back({role, used.get()});
    if (wanted == layout) continue;
    if (given_.size() < arrays.size()) {
      steps_.push_back(conversion(given, used));
    } else {
      last = conversion(used, given);
    }
  }
  steps_.push_back(make_step(description, arguments));
  if (last) steps_.push_back(*last);
}

dnnl::memory Primitive::add_temporary(const Layout& layout) {
  temporaries_.push_back({{layout, engine(), nullptr}, workspace_bytes_});
  workspace_bytes_ += round_up(layout.get_size(), std::size_t{64});
  return temporaries_.back().memory;
}

Primitive::Step Primitive::make_step(const dnnl::primitive_desc_base& description,
                                     std::vector<dnnl_exec_arg_t> arguments) {
  if (const Layout scratch = description.scratchpad_desc(); scratch.get_size() > 0)
    arguments.push_back({DNNL_ARG_SCRATCHPAD, add_temporary(scratch).get()});
  return {dnnl::primitive(description.get()), std::move(arguments)};
}

void Primitive::run(std::initializer_list<const float*> addresses, Workspace& workspace) const {
  const OneThread alone;
  const dnnl::memory* given = given_.data();
  for (const float* address : addresses) given++->set_data_handle(const_cast<float*>(address));
  std::byte* room = workspace.at_least(workspace_bytes_);
  for (const auto& [memory, offset] : temporaries_) memory.set_data_handle(room + offset);
  for (const auto& [primitive, arguments] : steps_) {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), stream_.get(), static_cast<int>(arguments.size()),
                               arguments.data()),
        "oneDNN could not run a primitive");
  }
}

}  // namespace drover::cpu
