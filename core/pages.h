#pragma once

#include <cstddef>
#include <memory>

namespace drover {

/// Zeroed memory that goes straight back to the system when it is freed, as the heap's need not.
class Pages {
 public:
  Pages() = default;
  /// Rounds up to whole pages. Throws std::bad_alloc.
  explicit Pages(std::size_t bytes);

  void* data() const { return memory_.get(); }
  std::size_t size() const { return memory_.get_deleter().bytes; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* address) const;
  };

  std::unique_ptr<void, Unmap> memory_{nullptr, Unmap{0}};
};

}  // namespace drover
