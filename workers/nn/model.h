#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/workers/nn/architecture.h"
#include "drover/workers/nn/layout.h"

namespace drover {

/// An architecture's layers, with their parameters laid out in one flat vector. It holds no arrays,
/// so a model of any size can be made and measured.
class Model {
 public:
  struct Stage : Placing {
    std::unique_ptr<Layer> layer;
    /// In the architecture, whose order may differ where that changes no result.
    std::size_t place = 0;
    /// The next stage is a ReLU, which this one applies as it writes that stage's output.
    bool fuses_relu = false;

    bool has_output() const { return !layer->is_view() && !fuses_relu; }
  };

  explicit Model(Architecture architecture);

  const Architecture& architecture() const { return architecture_; }
  const std::vector<Stage>& stages() const { return stages_; }
  const std::vector<Parameter>& parameters() const { return layout_.parameters.tensors; }
  /// What is saved but not trained. It has a flat vector of its own.
  const std::vector<Parameter>& buffers() const { return layout_.buffers.tensors; }

  /// The flat vector's length, which includes some padding.
  std::size_t size() const { return layout_.parameters.size; }
  std::size_t parameter_count() const;
  /// Floats that its layers carry from one step of a sequence to the next.
  std::size_t state_size() const;
  bool convolves() const;
  /// Bytes that a Network needs beside the weights and their gradient.
  double working_memory(std::size_t rows, int threads) const;
  /// The equal torch.nn.Sequential, as Python source.
  std::string torch() const;

  /// Throws an InputError if it cannot learn from batches of so few rows.
  void require_batch(std::size_t rows) const;

  /// Takes the layers as --freeze names them: by their numbers, or as `body`.
  void freeze(const std::vector<std::string>& layers);
  bool is_frozen(const Stage& stage) const { return architecture_.frozen.contains(stage.place); }
  /// The parts of the flat vector that are not frozen; none if no layer is.
  std::vector<Range> trainable() const;

  /// Fills a zeroed flat vector with the weights to start from.
  void initialise(std::uint64_t seed, std::span<float> flat) const;
  std::vector<float> initial_buffers() const;

 private:
  void add(std::size_t place);

  Architecture architecture_;
  std::vector<Stage> stages_;
  TensorLayout layout_;
};

}  // namespace drover
