#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace drover {

/// Asks for huge pages behind memory that is about to be filled, which saves most of its page
/// faults. It changes nothing else, and nothing at all in a small block.
inline void prefer_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

template <class T>
void reserve_huge(std::vector<T>& array, std::size_t count) {
  array.reserve(count);
  prefer_huge_pages(array.data(), array.capacity() * sizeof(T));
}

}  // namespace drover
