#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "drover/core/range.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/dataset.h"

namespace drover {

/// A share's rows of an array, in order, however the file is chunked.
///
/// The array is cut into tiles of whole chunks, and each tile is read once. If the share has peers,
/// they take a tile each in every round, and send one another their rows of it. So rows are dealt
/// in turn even if the file has a single chunk, and no worker unpacks what another does.
class RowReader {
 public:
  /// More workers form several teams, each of which reads the array, so that a worker's
  /// connections do not grow with the job.
  static constexpr std::size_t kLargestTeam = 16;

  /// Peers must make their readers, and call `next`, in the same order.
  RowReader(ArrayFile& file, Share share);

  /// Goes on to the array's next row. If it is the share's, returns its stored values, which last
  /// until the next call; and otherwise null.
  const std::byte* next();

 private:
  using Buffer = std::unique_ptr<std::byte[]>;  // NOLINT(modernize-avoid-c-arrays): not zeroed.

  struct Tile {
    Extents start, extents;
    std::size_t row_bytes = 0;
  };

  void choose_tiles();
  Tile tile(std::size_t number) const;
  void exchange_slice();
  /// Of a tile, the rows that this slice covers.
  Range slice_of(const Tile& tile) const;
  /// The first of those rows that a worker owns, which may be past their end.
  std::size_t first_owned(Range rows, std::size_t worker) const;
  void scatter(const Tile& tile, const std::byte* from, std::size_t stride);
  std::byte* place_of(std::size_t own_row);

  ArrayFile& file_;
  Share share_;
  std::size_t me_ = 0;  // Among the peers.
  Range team_{0, 1};
  std::size_t row_bytes_;

  Extents tile_;
  std::size_t tiles_across_ = 1;  // That hold parts of one row.
  std::size_t slice_rows_ = 1;    // A large tile is passed on in slices.
  std::size_t round_ = 0;         // The number of its first tile.
  std::size_t sliced_ = 0;        // Rows of each of the round's tiles that were passed on.
  Buffer unpacked_;

  std::size_t next_row_ = 0;
  std::size_t whole_rows_ = 0;  // All parts of the rows before this one have come.
  // The share's rows that have begun to come, in pages that are freed as they are used up.
  std::size_t page_rows_;
  std::size_t first_page_ = 0;
  std::deque<Buffer> pages_;
  std::vector<Buffer> spare_pages_;
};

}  // namespace drover
