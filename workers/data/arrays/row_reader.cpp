#include "drover/workers/data/arrays/row_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/huge_pages.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/copy_runs.h"
#include "drover/workers/data/peers.h"

namespace drover {
namespace {

/// Enough to hide the cost of a call or a message, and little enough to stay in a cache.
constexpr std::size_t kTileBytes = 1 << 20;
constexpr std::size_t kPageBytes = 1 << 18;
constexpr std::size_t kMostSparePages = 32;

auto allocate(std::size_t bytes) {
  auto buffer = std::make_unique_for_overwrite<std::byte[]>(bytes);  // NOLINT(*-avoid-c-arrays)
  prefer_huge_pages(buffer.get(), bytes);
  return buffer;
}

std::size_t size_from(const Extents& extents, std::size_t axis) {
  return std::reduce(extents.begin() + static_cast<std::ptrdiff_t>(axis), extents.end(),
                     std::size_t{1}, std::multiplies());
}

Range team_of(std::size_t worker, std::size_t workers) {
  const std::size_t teams = ceil_div(workers, RowReader::kLargestTeam);
  for (std::size_t team = 0;; ++team) {
    if (const Range members = even_part(workers, teams, team); worker < members.end) return members;
  }
}

}  // namespace

RowReader::RowReader(ArrayFile& file, Share share)
    : file_(file),
      share_(std::move(share)),
      row_bytes_(file.row_size() * file.type().bytes),
      page_rows_(ceil_div(kPageBytes, row_bytes_)) {
  if (share_.peers != nullptr && share_.peers->count() == share_.count) {
    me_ = share_.peers->index();
    team_ = team_of(me_, share_.count);
    share_.memory = share_.peers->least(share_.memory);  // So that all cut the same tiles.
  }
  choose_tiles();
}

void RowReader::choose_tiles() {
  const Extents& grid = file_.layout().grid;
  const std::size_t bytes = file_.type().bytes;
  tile_ = file_.layout().chunk;
  std::ranges::transform(tile_, grid, tile_.begin(), std::ranges::min);
  for (std::size_t axis = grid.size(); axis-- > 0;) {
    const std::size_t times = std::max<std::size_t>(1, kTileBytes / bytes / size_from(tile_, 0));
    tile_[axis] = std::min(grid[axis], times * tile_[axis]);
    if (axis > 0) tiles_across_ *= ceil_div(grid[axis], tile_[axis]);
  }

  // A worker holds a tile, and its own rows of all the tiles beside that one.
  const std::size_t tile_row_bytes = size_from(tile_, 1) * bytes;
  const double most_rows = std::max(share_.memory / 4, 2.0 * kTileBytes) /
                           static_cast<double>(tile_row_bytes + ceil_div(row_bytes_, share_.count));
  if (static_cast<double>(tile_[0]) > std::max(1.0, most_rows + 1)) {
    const std::size_t passes = ceil_div(tile_[0], static_cast<std::size_t>(most_rows + 1));
    tile_[0] = ceil_div(tile_[0], passes);
    share_.warn(
        fmt::format("{}: its chunks span more rows than fit in memory, so each is read {} "
                    "times; save it in chunks of fewer rows",
                    printable(file_.name()), passes));
  }
  slice_rows_ = ceil_div(2 * kTileBytes, tile_row_bytes);
}

/// Past the last tile, one without rows.
RowReader::Tile RowReader::tile(std::size_t number) const {
  const Extents& grid = file_.layout().grid;
  Tile found{tile_, tile_};
  for (std::size_t axis = grid.size(); axis-- > 0;) {
    const std::size_t tiles = ceil_div(grid[axis], tile_[axis]);
    found.start[axis] = std::min(grid[axis], (axis > 0 ? number % tiles : number) * tile_[axis]);
    found.extents[axis] = std::min(tile_[axis], grid[axis] - found.start[axis]);
    number /= tiles;
  }
  found.row_bytes = size_from(found.extents, 1) * file_.type().bytes;
  return found;
}

const std::byte* RowReader::next() {
  const std::size_t row = next_row_++;
  while (row >= whole_rows_) exchange_slice();
  if (!share_.owns(row)) return nullptr;
  const std::size_t own_row = row / share_.count;
  if (own_row / page_rows_ > first_page_) {
    if (spare_pages_.size() < kMostSparePages) spare_pages_.push_back(std::move(pages_.front()));
    pages_.pop_front();
    ++first_page_;
  }
  return place_of(own_row);
}

void RowReader::exchange_slice() {
  throw_if_stopped(share_.stop);
  const std::size_t readers = file_.layout().sequential ? 1 : team_.size();
  const auto tile_of = [&](std::size_t worker) {
    return worker - team_.begin < readers ? tile(round_ + worker - team_.begin) : Tile{{0}, {0}};
  };

  const Tile mine = tile_of(me_);
  if (sliced_ == 0 && mine.extents[0] > 0) {
    if (!unpacked_) unpacked_ = allocate(size_from(tile_, 0) * file_.type().bytes);
    file_.read(mine.start, mine.extents, unpacked_.get());
  }
  const Range rows = slice_of(mine);
  const auto unpacked = [&](std::size_t row) {
    return &unpacked_[(row - mine.start[0]) * mine.row_bytes];
  };

  // Even an empty message is sent and awaited, so that no reader runs ahead of the others.
  std::string piece;
  for (std::size_t worker = team_.begin; worker < team_.end; ++worker) {
    if (worker == me_) continue;
    piece.clear();
    for (std::size_t row = first_owned(rows, worker); row < rows.end; row += share_.count)
      piece.append(reinterpret_cast<const char*>(unpacked(row)), mine.row_bytes);
    share_.peers->send(worker, piece);
  }
  if (const std::size_t row = first_owned(rows, me_); row < rows.end)
    scatter(mine, unpacked(row), share_.count * mine.row_bytes);
  for (std::size_t worker = team_.begin; worker < team_.end; ++worker) {
    if (worker == me_) continue;
    const Tile theirs = tile_of(worker);
    const Range slice = slice_of(theirs);
    piece = share_.peers->receive(worker);
    if (piece.size() !=
        (share_.rows_of(slice.end) - share_.rows_of(slice.begin)) * theirs.row_bytes)
      throw InputError(file_.name(), "it differs between the workers' hosts; copy it again");
    if (!piece.empty())
      scatter(theirs, reinterpret_cast<const std::byte*>(piece.data()), theirs.row_bytes);
  }

  const bool completes_rows = round_ % tiles_across_ + readers >= tiles_across_;
  if (completes_rows) whole_rows_ = slice_of(tile(round_)).end;
  sliced_ += slice_rows_;
  if (sliced_ < tile(round_).extents[0]) return;
  sliced_ = 0;
  round_ += readers;
  whole_rows_ = tile(round_).start[0];
  if (whole_rows_ == file_.rows()) unpacked_.reset();
}

Range RowReader::slice_of(const Tile& tile) const {
  const std::size_t first = tile.start[0];
  return Range{first, first + tile.extents[0]}.overlap(
      {first + sliced_, first + sliced_ + slice_rows_});
}

// The files of a glob start their deals at different workers, but all shares move along alike.
std::size_t RowReader::first_owned(Range rows, std::size_t worker) const {
  const std::size_t count = share_.count;
  return rows.begin + (share_.index + worker + 2 * count - me_ - rows.begin % count) % count;
}

/// Copies the share's rows of a tile's slice, which are `stride` bytes apart, to their places.
void RowReader::scatter(const Tile& tile, const std::byte* from, std::size_t stride) {
  const Extents& grid = file_.layout().grid;
  // From this axis on, a tile's values are adjacent in the row too.
  std::size_t joined = grid.size();
  while (joined > 1 && (joined == grid.size() || tile.extents[joined] == grid[joined])) --joined;
  const std::size_t run = size_from(tile.extents, joined) * file_.type().bytes;
  std::vector<std::size_t> offsets{0};
  for (std::size_t axis = 1; axis < grid.size() && axis <= joined; ++axis) {
    const std::size_t step = size_from(grid, axis + 1) * file_.type().bytes;
    std::vector<std::size_t> finer;
    for (const std::size_t offset : offsets) {
      for (std::size_t i = 0; i < (axis < joined ? tile.extents[axis] : 1); ++i)
        finer.push_back(offset + (tile.start[axis] + i) * step);
    }
    offsets = std::move(finer);
  }

  const Range rows = slice_of(tile);
  const Range own{share_.rows_of(rows.begin), share_.rows_of(rows.end)};
  for (std::size_t row = own.begin; row < own.end;) {
    std::byte* to = place_of(row);
    const std::size_t page_end = std::min(own.end, (row / page_rows_ + 1) * page_rows_);
    for (std::size_t i = 0; i < offsets.size(); ++i)
      copy_runs(from + i * run, stride, to + offsets[i], row_bytes_, page_end - row, run);
    from += (page_end - row) * stride;
    row = page_end;
  }
}

std::byte* RowReader::place_of(std::size_t own_row) {
  const std::size_t number = own_row / page_rows_ - first_page_;
  if (number >= pages_.size()) pages_.resize(number + 1);
  Buffer& page = pages_[number];
  if (!page && spare_pages_.empty()) page = allocate(page_rows_ * row_bytes_);
  if (!page) {
    page = std::move(spare_pages_.back());
    spare_pages_.pop_back();
  }
  return &page[own_row % page_rows_ * row_bytes_];
}

}  // namespace drover
