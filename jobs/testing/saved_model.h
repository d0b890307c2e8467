#pragma once

#include <filesystem>

#include "drover/jobs/run/checkpoint.h"
#include "drover/workers/nn/ranking.h"
#include "drover/workers/nn/score.h"

namespace drover {

/// The model in a checkpoint, for scoring rows without any servers.
class SavedModel {
 public:
  /// `path` is the file, or its run folder.
  explicit SavedModel(const std::filesystem::path& path);

  const Manifest& manifest() const { return manifest_; }
  bool is_table() const { return setting(manifest_.settings, "weights") == "table"; }
  /// Of its weights.
  double bytes() const;

  /// With two classes, it also ranks the rows. Of a table it holds only the keys that they have.
  Score score(Device& device, Dataset data, Ranking& ranking, const std::stop_token& stop) const;

 private:
  Score score_dense(Device& device, Dataset data, Ranking* ranking,
                    const std::stop_token& stop) const;
  Score score_table(Device& device, const Dataset& data, Ranking* ranking,
                    const std::stop_token& stop) const;
  void read(const std::function<void(const hdf5::Object& file)>& visit) const;

  std::filesystem::path path_;
  Manifest manifest_;
  std::string model_;
  bool bias_;
};

}  // namespace drover
