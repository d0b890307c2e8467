#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "drover/core/device.h"
#include "drover/core/registry.h"
#include "drover/core/spec.h"
#include "drover/workers/data/shape.h"
#include "drover/workers/nn/parameter.h"

namespace drover {

enum class Mode : std::uint8_t {
  evaluation,
  training,
  /// Dropout is off, and a batch norm works as in training and writes its statistics to its
  /// buffers.
  measuring,
};

/// How a batch's rows follow one another, for layers that remember. They are [sequence, step].
struct Recurrence {
  std::size_t steps = 1;
  /// By row, whether the state is zeroed before it. It is not read for a sequence's first.
  const std::uint8_t* restarts = nullptr;
  const float* start = nullptr;  ///< Each sequence's state before its first step,
  float* end = nullptr;          ///< and, unless this is null, after its last.
  std::size_t pitch = 0;         ///< Between the sequences' states.

  /// For the layers that follow one with so much state.
  void skip(std::size_t state_size) {
    start += state_size;
    if (end != nullptr) end += state_size;
  }
};

/// A layer's arrays for one batch.
struct Pass {
  Device& device;
  std::size_t rows;
  const SparseMatrix* sparse_input;  ///< In place of `input`, for a first layer on sparse data.
  ConstFloats input;                 ///< [rows, input size]
  Floats output;                     ///< [rows, output size]
  ConstFloats weights;
  ConstFloats bias;  ///< Empty if there is none.
  Floats buffers;
  Mode mode;
  std::uint64_t random_key;  ///< Distinct for each layer, worker and step.
  bool relu = false;  ///< The forward pass ends with a ReLU. The backward pass starts before it.
  Recurrence recurrence;
};

/// The loss's gradients with respect to the arrays of a Pass. A layer reads `output`, and
/// overwrites those of the others that are not empty.
struct Gradients {
  ConstFloats output;
  Floats input;
  Floats weights;
  Floats bias;
};

struct LayerInput {
  Shape shape;
  bool bias = true;  ///< Whether the model's layers have biases.
};

/// Making a layer only checks its arguments and works out shapes; memory comes with `prepare`.
class Layer : Immovable {
 public:
  virtual ~Layer() = default;

  const Shape& output_shape() const { return output_; }
  /// None, a weight, or a weight and a bias. A block of layers has more, named after its parts; all
  /// of those lie in `Pass::weights`, each aligned.
  virtual std::vector<Parameter> parameters() const { return {}; }
  /// Tensors that are saved with the weights, but not trained. They lie in `Pass::buffers`.
  virtual std::vector<Parameter> buffers() const { return {}; }
  /// The equal module, as Python source.
  virtual std::string torch() const = 0;
  /// If true, the output is the input's own memory, and neither pass is called.
  virtual bool is_view() const { return false; }
  /// If true, it heeds `Pass::relu`, and its backward pass does not read its output.
  virtual bool can_fuse_relu() const { return false; }
  /// Floats that it carries from one step of a sequence to the next.
  virtual std::size_t state_size() const { return 0; }
  /// In a batch that it is to learn from.
  virtual std::size_t fewest_rows() const { return 1; }
  /// Floats that each thread of a CPU keeps for this layer, roughly.
  virtual double scratch_size() const { return 0; }

  /// Floats that it keeps for each row, beside its output.
  virtual double kept_size() const { return 0; }

  virtual void prepare(Device& /*device*/, std::size_t /*max_rows*/) {}
  virtual void forward(const Pass& pass) = 0;
  virtual void backward(const Pass& pass, const Gradients& grad) = 0;

 protected:
  explicit Layer(Shape output) : output_(output) {}

 private:
  Shape output_;
};

struct LayerType {
  enum class Takes : std::uint8_t { anything, vectors, images };

  Takes takes;
  std::function<std::unique_ptr<Layer>(Spec& spec, const LayerInput& input)> make;
};

Registry<LayerType>& layer_types();

}  // namespace drover
