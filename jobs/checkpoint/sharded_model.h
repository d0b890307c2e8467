#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/table_file.h"
#include "drover/ps/net/sharding.h"

namespace drover {

/// What a job's servers hold between them, and where it belongs in a checkpoint.
struct ShardedModel {
  struct Table {
    std::string group;
    TableLayout layout;
  };

  Sharding sharding;
  std::vector<Parameter> tensors;        ///< In the flat vector.
  std::vector<std::string> state_names;  ///< Of the arrays that follow it in a shard's image.
  std::vector<Table> tables;

  /// Writes a shard's image to its part. `step` is for an error.
  void write_image(const hdf5::Object& part, int shard, std::span<const float> image,
                   std::int64_t step, const std::stop_token& stop) const;
  /// Makes the tensors in a checkpoint, which read from each shard's part.
  void link_tensors(const hdf5::Object& file, const std::vector<std::string>& parts) const;
  /// From any checkpoint of this model, however it was cut.
  void read_image(const hdf5::Object& file, int shard, std::span<float> image,
                  const std::stop_token& stop) const;

  /// Array 0 is the weights.
  std::string path_of(const Parameter& tensor, std::size_t array) const;
};

}  // namespace drover
