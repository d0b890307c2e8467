#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "drover/core/descriptor.h"

namespace drover {

/// Where some memory lies in a file, for another process to map it.
struct FilePart {
  int descriptor = -1;
  std::size_t offset = 0;  ///< A multiple of the page size.
};

/// A file in memory, mapped. Another process can map it too, given its descriptor.
class SharedMemory {
 public:
  /// A file that has no name, and no bytes yet.
  static Descriptor make_file();

  /// Gives the file this size. What it gains is zeros.
  SharedMemory(Descriptor file, std::size_t bytes);

  std::span<std::byte> bytes() const { return {memory_.get(), memory_.get_deleter().bytes}; }
  const Descriptor& file() const { return file_; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* address) const;
  };

  Descriptor file_;
  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace drover
