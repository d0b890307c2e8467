#include "drover/jobs/checkpoint/tensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/jobs/checkpoint/tensor_block.h"

namespace drover {

void pack_image(const ModelArrays& arrays, Range range, std::span<float> image) {
  auto into = image.begin();
  for (const auto& array : arrays) into = std::ranges::copy(range.of(std::span(array)), into).out;
}

void unpack_image(std::span<const float> image, Range range, ModelArrays& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    std::ranges::copy(image.subspan(i * range.size(), range.size()),
                      range.of(std::span(arrays[i])).begin());
  }
}

void write_tensors(const hdf5::Object& group, std::span<const Parameter> tensors,
                   std::span<const float> flat) {
  for (const Parameter& parameter : tensors) {
    const hdf5::Object dataset = group.create<float>(parameter.name, parameter.shape);
    for (const TensorBlock& whole : TensorBlock::cut(parameter, {0, flat.size()}))
      whole.write(flat, dataset);
  }
}

void read_tensors(const hdf5::Object& group, std::span<const Parameter> tensors,
                  std::span<float> flat) {
  for (const Parameter& parameter : tensors) {
    const hdf5::Object dataset = group.open(parameter.name);
    if (dataset.dimensions() != parameter.shape) {
      throw Error(fmt::format("{} has the wrong shape", parameter.name));
    }
    for (const TensorBlock& whole : TensorBlock::cut(parameter, {0, flat.size()}))
      whole.read(dataset, flat);
  }
  if (!all_finite(flat)) {
    throw Error("it holds values that are not finite");
  }
}

void write_arrays(const hdf5::Object& file, const Model& model,
                  const std::vector<std::string>& state_names, const ModelArrays& arrays) {
  write_tensors(file.open("model"), model.parameters(), arrays[0]);
  for (std::size_t i = 0; i < state_names.size(); ++i) {
    write_tensors(file.open("optimizer").create_group(state_names[i]), model.parameters(),
                  arrays[1 + i]);
  }
}

void read_arrays(const hdf5::Object& file, const Model& model,
                 const std::vector<std::string>& state_names, ModelArrays& arrays) {
  read_tensors(file.open("model"), model.parameters(), arrays[0]);
  for (std::size_t i = 0; i < state_names.size(); ++i) {
    read_tensors(file.open("optimizer").open(state_names[i]), model.parameters(), arrays[1 + i]);
  }
}

}  // namespace drover
