#include "drover/core/write_behind.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "drover/core/error.h"

namespace drover {

WriteBehind::WriteBehind(const std::filesystem::path& path)
    : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (file_.number() < 0) throw Error(system_message(errno));
}

void WriteBehind::note(std::uint64_t offset, std::span<const std::byte> contents) {
  constexpr std::uint64_t kMostCached = 1 << 25;
  constexpr std::uint64_t kLargestPage = 1 << 21;
  sync(extents_.emplace_back(SummedExtent::of(offset, contents)), SYNC_FILE_RANGE_WRITE);
  for (cached_ += contents.size(); cached_ > kMostCached; cached_ -= extents_[freed_++].bytes) {
    const SummedExtent& oldest = extents_[freed_];
    sync(oldest, SYNC_FILE_RANGE_WAIT_BEFORE);
    // Only whole pages are freed, and one may have begun in the extent before.
    const std::uint64_t before = std::min(oldest.offset, kLargestPage);
    posix_fadvise(file_.number(), static_cast<off_t>(oldest.offset - before),
                  static_cast<off_t>(before + oldest.bytes), POSIX_FADV_DONTNEED);
  }
}

/// A failure that is reported here would not be again by the final sync.
void WriteBehind::sync(const SummedExtent& extent, unsigned how) const {
  if (sync_file_range(file_.number(), static_cast<off_t>(extent.offset),
                      static_cast<off_t>(extent.bytes), how) != 0 &&
      errno != ENOSYS)
    throw Error(system_message(errno));
}

}  // namespace drover
