#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/workers/nn/model.h"

namespace drover {

/// A tensor in a file, in PyTorch's layout.
struct StoredTensor {
  std::vector<std::size_t> shape;
  std::function<std::vector<float>()> read;
};

/// By PyTorch's names, such as "2.weight" or "fc1.bias".
using StateDict = std::map<std::string, StoredTensor>;

/// Whether a file holds only weights, as safetensors or HDF5, and is no checkpoint of Drover's.
bool is_weights_file(const std::filesystem::path& path);

// These throw an Error that says what is wrong, and leave it to the caller to name the file.

StateDict open_weights_file(const std::filesystem::path& path);
/// The datasets in a group and in those below it, whose names are joined by dots.
StateDict tensors_in(const hdf5::Object& group);

/// A model's two flat vectors.
struct ModelState {
  std::span<float> weights, buffers;
};

/// Copies every tensor into its place. Modules whose names differ only in their numbers
/// are taken in that order, and others are told apart by their shapes, or else by their names. With
/// `new_head`, the output layer is left as it is.
void load_state_dict(const StateDict& tensors, const Model& model, bool new_head, ModelState state);

}  // namespace drover
