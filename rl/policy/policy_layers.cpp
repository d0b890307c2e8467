#include "drover/rl/policy/policy_layers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
#include <utility>

#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/sequential.h"

namespace drover::rl {
namespace {

using layers::CopyColumns;

/// A view, because the kernel that makes a network's inputs applies it, and so saves a pass.
class Normalise final : public Layer {
 public:
  explicit Normalise(const Shape& input) : Layer(input) {}

  std::vector<Parameter> buffers() const override {
    return {Parameter::like("mean", output_shape(), 0),
            Parameter::like("inverse_deviation", output_shape(), 1)};
  }
  std::string torch() const override { return fmt::format("Normalise({})", output_shape().size()); }
  bool is_view() const override { return true; }
  void forward(const Pass&) override {}
  void backward(const Pass&, const Gradients&) override {}
};

class Constants final : public Layer {
 public:
  Constants(std::size_t count, float start) : Layer({count}), start_(start) {}

  std::vector<Parameter> parameters() const override {
    return {Parameter::like("weight", output_shape(), start_)};
  }
  std::string torch() const override { return fmt::format("Constants({})", output_shape().size()); }

  void forward(const Pass& pass) override {
    const std::size_t count = output_shape().size();
    pass.device.for_each(pass.rows, count,
                         CopyColumns{pass.weights.address(), 0, pass.output.address(), count});
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    pass.device.sum_rows(grad.output, grad.weights);
  }

 private:
  float start_;
};

class Branches final : public Layer {
 public:
  Branches(const Shape& input, const std::vector<Branch>& branches, bool with_input_grad)
      : Layer({total_outputs(branches)}), width_(input.size()), with_input_grad_(with_input_grad) {
    Range weights;
    Range outputs;
    for (const Branch& branch : branches) {
      Model model(branch.net);
      const std::size_t first_weight = round_up(weights.end, Parameter::kAlignment);
      weights = {first_weight, first_weight + model.size()};
      outputs = {outputs.end, outputs.end + outputs_of(model)};
      parts_.push_back({std::move(model),
                        {branch.first_column, branch.first_column + branch.net.input.size()},
                        weights,
                        outputs});
    }
  }

  std::vector<Parameter> parameters() const override {
    std::vector<Parameter> all;
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      for (Parameter parameter : parts_[index].model.parameters()) {
        parameter.name = fmt::format("{}.{}", index, parameter.name);
        all.push_back(std::move(parameter));
      }
    }
    return all;
  }

  std::string torch() const override {
    std::vector<std::string> modules;
    for (const Part& part : parts_) {
      const Shape& input = part.model.architecture().input;
      std::string module = part.model.torch();
      module.replace(0, module.find('('), "Branch");
      if (!reads_all(part) && part.inputs.size() > 0) {
        module.insert(module.size() - 1,
                      fmt::format(", first={}, shape=({}, {}, {})", part.inputs.begin, input.height,
                                  input.width, input.channels));
      }
      modules.push_back(std::move(module));
    }
    return fmt::format("Branches({})", fmt::join(modules, ", "));
  }

  std::size_t state_size() const override {
    std::size_t size = 0;
    for (const Part& part : parts_) size += part.model.state_size();
    return size;
  }

  double kept_size() const override {
    double size = 0;
    for (const Part& part : parts_) {
      size += part.model.working_memory(1, 0) / sizeof(float) +
              static_cast<double>(reads_all(part) ? 0 : part.inputs.size());
    }
    return size;
  }

  void prepare(Device& device, std::size_t max_rows) override {
    for (Part& part : parts_) {
      part.net = std::make_unique<Sequential>(device, part.model.architecture(), max_rows,
                                              with_input_grad_);
      if (!reads_all(part)) part.copy = {device, max_rows * part.inputs.size()};
    }
  }

  void forward(const Pass& pass) override {
    Recurrence recurrence = pass.recurrence;
    for (const Part& part : parts_) {
      const std::size_t reads = part.inputs.size();
      const ConstFloats input =
          reads_all(part) ? pass.input : part.copy.span().first(pass.rows * reads);
      if (!reads_all(part) && reads > 0) {
        pass.device.for_each(pass.rows, reads,
                             CopyColumns{pass.input.address() + part.inputs.begin, width_,
                                         part.copy.span().address(), reads});
      }
      const ConstFloats output =
          part.net->forward(part.weights.of(pass.weights),
                            {.rows = pass.rows, .dense = input, .recurrence = recurrence});
      recurrence.skip(part.model.state_size());
      pass.device.for_each(
          pass.rows, part.outputs.size(),
          CopyColumns{output.address(), part.outputs.size(),
                      pass.output.address() + part.outputs.begin, output_shape().size()});
    }
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    if (with_input_grad_) pass.device.zero(grad.input);
    for (const Part& part : parts_) {
      pass.device.for_each(
          pass.rows, part.outputs.size(),
          CopyColumns{grad.output.address() + part.outputs.begin, output_shape().size(),
                      part.net->output_grad().address(), part.outputs.size()});
      part.net->backward(part.weights.of(grad.weights));
      if (!with_input_grad_ || part.inputs.size() == 0) continue;
      pass.device.for_each(pass.rows, part.inputs.size(),
                           CopyColumns{part.net->input_grad().address(), part.inputs.size(),
                                       grad.input.address() + part.inputs.begin, width_, true});
    }
  }

 private:
  struct Part {
    Model model;
    Range inputs, weights, outputs;
    std::unique_ptr<Sequential> net;
    DeviceArray<float> copy;  // Of its inputs.
  };

  static std::size_t outputs_of(const Model& model) {
    return model.stages().back().layer->output_shape().size();
  }

  static std::size_t total_outputs(const std::vector<Branch>& branches) {
    std::size_t total = 0;
    for (const Branch& branch : branches) total += outputs_of(Model(branch.net));
    return total;
  }

  bool reads_all(const Part& part) const { return part.inputs.size() == width_; }

  std::size_t width_;
  bool with_input_grad_;
  std::vector<Part> parts_;
};

}  // namespace

void add_normalisation(Architecture& net) {
  net.built[net.layers.emplace_back("normalise")] = [](const Shape& input) {
    return std::make_unique<Normalise>(input);
  };
}

void add_constants(Architecture& net, std::size_t count, float start) {
  net.built[net.layers.emplace_back(fmt::format("constants:{}", count))] = [=](const Shape&) {
    return std::make_unique<Constants>(count, start);
  };
}

void add_branches(Architecture& net, const std::vector<Branch>& branches) {
  std::vector<std::string> lists;
  lists.reserve(branches.size());
  for (const Branch& branch : branches)
    lists.push_back(fmt::format("{}", fmt::join(branch.net.layers, ",")));
  const bool follows_weights = Model(net).size() > 0;
  net.built[net.layers.emplace_back(fmt::format("branches[{}]", fmt::join(lists, " | ")))] =
      [=](const Shape& input) {
        return std::make_unique<Branches>(input, branches, follows_weights);
      };
}

}  // namespace drover::rl
