#include "drover/jobs/checkpoint/sharded_model.h"

#include <fmt/format.h>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/tensor_block.h"

namespace drover {
namespace {

/// Within a part.
std::string name_of_block(std::size_t array, std::size_t tensor, std::size_t block) {
  return fmt::format("{}.{}.{}", array, tensor, block);
}

}  // namespace

std::string ShardedModel::path_of(const Parameter& tensor, std::size_t array) const {
  return array == 0 ? "model/" + tensor.name
                    : fmt::format("optimizer/{}/{}", state_names[array - 1], tensor.name);
}

void ShardedModel::write_image(const hdf5::Object& part, int shard, std::span<const float> image,
                               std::int64_t step, const std::function<void()>& check) const {
  const Range range = sharding.range_of(shard);
  std::vector<float> values;
  for (std::size_t array = 0; array <= state_names.size(); ++array) {
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      std::size_t number = 0;
      for (const TensorBlock& block : TensorBlock::cut(tensors[tensor], range)) {
        const hdf5::Object dataset =
            part.create<float>(name_of_block(array, tensor, number++), block.place().extents());
        std::size_t written = 0;
        for (const TensorBlock& slice : block.slices()) {
          check();
          values.resize(slice.size());
          slice.gather(image.subspan(array * range.size(), range.size()), values);
          require_finite(values, step);
          dataset.write_flat<float>(written, values);
          written += values.size();
        }
      }
    }
  }
}

void ShardedModel::link_tensors(const hdf5::Object& file,
                                const std::vector<std::string>& parts) const {
  for (std::size_t array = 0; array <= state_names.size(); ++array) {
    if (array > 0) file.open("optimizer").create_group(state_names[array - 1]);
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      std::vector<hdf5::Source> sources;
      for (int shard = 0; shard < sharding.shards(); ++shard) {
        std::size_t number = 0;
        for (const TensorBlock& block : TensorBlock::cut(tensors[tensor], sharding.range_of(shard)))
          sources.push_back({parts[shard], name_of_block(array, tensor, number++), block.place()});
      }
      file.create_virtual<float>(path_of(tensors[tensor], array), tensors[tensor].shape, sources);
    }
  }
}

void ShardedModel::read_image(const hdf5::Object& file, int shard, std::span<float> image,
                              const std::function<void()>& check) const {
  const Range range = sharding.range_of(shard);
  std::vector<float> values;
  for (std::size_t array = 0; array <= state_names.size(); ++array) {
    for (const Parameter& tensor : tensors) {
      for (const TensorBlock& block : TensorBlock::cut(tensor, range)) {
        const hdf5::Object dataset = file.open(path_of(tensor, array));
        if (dataset.dimensions() != tensor.shape)
          throw Error(fmt::format("{} has the wrong shape", tensor.name));
        for (const TensorBlock& slice : block.slices()) {
          check();
          values.resize(slice.size());
          dataset.read_hyperslab(slice.place(), values);
          if (!all_finite(values)) throw Error("it holds values that are not finite");
          slice.scatter(values, image.subspan(array * range.size(), range.size()));
        }
      }
    }
  }
}

}  // namespace drover
