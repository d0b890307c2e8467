#include "drover/core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "drover/core/arithmetic.h"

namespace drover {

Pages::Pages(std::size_t bytes) {
  bytes = round_up(bytes, sysconf(_SC_PAGESIZE));
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  madvise(address, bytes, MADV_HUGEPAGE);  // Scattered reads would otherwise each miss the TLB.
  memory_ = {address, Unmap{bytes}};
}

void Pages::Unmap::operator()(void* address) const {
  munmap(address, bytes);
}

}  // namespace drover
