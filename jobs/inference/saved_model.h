#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "drover/core/device.h"
#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/nn/score.h"

namespace drover {

/// The model in a checkpoint, for scoring rows without any servers.
class SavedModel {
 public:
  /// Sees each batch's outputs, in order, and its targets with their weights.
  using Visit = std::function<void(ConstFloats outputs, std::span<const float> targets)>;

  /// `path` is the file, or its run folder.
  explicit SavedModel(const std::filesystem::path& path);

  const Manifest& manifest() const { return manifest_; }
  bool is_table() const { return setting(manifest_.settings, "weights") == "table"; }
  /// The source, to be read as the training data was.
  Source reading(Source source) const;
  /// Of its weights.
  double bytes() const;

  /// Of a table it holds only the keys that the rows have. It counts the features that have no
  /// weight among the share's warnings.
  Score score(Device& device, Dataset data, const Visit& visit, const Share& share) const;

  /// For each row of a batch, the probability of each class; or of each label, if it may have
  /// several; or else its targets, in the user's units.
  std::vector<double> interpret(Device& device, ConstFloats outputs, std::size_t rows) const;

 private:
  Score score_dense(Device& device, Dataset data, const Visit& visit, const Share& share) const;
  Score score_clusters(Device& device, Dataset data, const Visit& visit, const Share& share) const;
  Score score_table(Device& device, Dataset data, const Visit& visit, const Share& share) const;
  void read(const std::function<void(const hdf5::Object& file)>& visit) const;

  std::filesystem::path path_;
  Manifest manifest_;
  std::string model_;
  bool bias_;
};

}  // namespace drover
