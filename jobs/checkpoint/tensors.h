#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/workers/nn/model.h"

namespace drover {

// A dense model within a checkpoint: flat vectors in memory, and PyTorch's tensors in the file.

/// The weights, then the optimizer's arrays in the order of their names.
using ModelArrays = std::vector<std::vector<float>>;

/// To and from the image of the shard that holds `range`.
void pack_image(const ModelArrays& arrays, Range range, std::span<float> image);
void unpack_image(std::span<const float> image, Range range, ModelArrays& arrays);

void write_tensors(const hdf5::Object& group, std::span<const Parameter> tensors,
                   std::span<const float> flat);
void read_tensors(const hdf5::Object& group, std::span<const Parameter> tensors,
                  std::span<float> flat);

void write_arrays(const hdf5::Object& file, const Model& model,
                  const std::vector<std::string>& state_names, const ModelArrays& arrays);
/// Fills `arrays`, which already have their number and their length.
void read_arrays(const hdf5::Object& file, const Model& model,
                 const std::vector<std::string>& state_names, ModelArrays& arrays);

}  // namespace drover
