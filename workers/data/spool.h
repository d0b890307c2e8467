#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "drover/core/descriptor.h"
#include "drover/workers/data/dataset.h"

namespace drover {

/// Rows on a local disk, in blocks that are read whole and in any order. The file has no name, so
/// it goes with the process, however that ends.
class Spool {
 public:
  /// So many blocks are in memory together, and have their rows shuffled among one another.
  static constexpr std::size_t kBlocksAtOnce = 128;

  /// $TMPDIR, or else /var/tmp, for /tmp is often in memory.
  static std::filesystem::path folder();
  /// Refuses rows of `source` that the folder has no room for.
  static void require_room(std::string_view source, double bytes);

  Spool();

  void add(const Dataset& rows);

  std::size_t blocks() const { return blocks_.size(); }
  std::size_t rows_of(std::size_t block) const { return blocks_[block].rows; }
  /// What the most blocks that are held at once occupy.
  double window_bytes() const { return kBlocksAtOnce * largest_; }

  Dataset read(std::size_t block) const;
  /// Has the system start on a block that will soon be read.
  void prefetch(std::size_t block) const;

 private:
  struct Block {
    Storage storage;
    Shape shape;
    std::size_t rows;
    Range place;                     ///< In the file.
    std::vector<std::size_t> sizes;  ///< Of its arrays.
  };

  Descriptor file_;
  LabelShape label_shape_;
  std::vector<Block> blocks_;
  double largest_ = 0;
};

}  // namespace drover
