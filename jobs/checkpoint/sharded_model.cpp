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
                               std::int64_t step, const std::stop_token& stop) const {
  require_finite(image, step);
  const Range range = sharding.range_of(shard);
  for (std::size_t array = 0; array <= state_names.size(); ++array) {
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      std::size_t number = 0;
      for (const TensorBlock& block : TensorBlock::cut(tensors[tensor], range)) {
        const hdf5::Object dataset =
            part.create<float>(name_of_block(array, tensor, number++), block.place().extents());
        block.write(image.subspan(array * range.size(), range.size()), dataset, stop);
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
                              const std::stop_token& stop) const {
  const Range range = sharding.range_of(shard);
  for (std::size_t array = 0; array <= state_names.size(); ++array) {
    for (const Parameter& tensor : tensors) {
      for (const TensorBlock& block : TensorBlock::cut(tensor, range)) {
        const hdf5::Object dataset = file.open(path_of(tensor, array));
        if (dataset.dimensions() != tensor.shape)
          throw Error(fmt::format("{} has the wrong shape", tensor.name));
        block.read(dataset, image.subspan(array * range.size(), range.size()), stop);
      }
    }
  }
  if (!all_finite(image)) throw Error("it holds values that are not finite");
}

}  // namespace drover
