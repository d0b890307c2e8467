#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/error.h"

namespace drover {

/// A stretch of one rank's window.
struct Slot {
  std::int64_t owner = -1;  ///< Negative for no slot.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  bool exists() const { return owner >= 0; }
};

class BufferPool;

/// The bulk of a message: a view of a slot, or a buffer that returns to its pool.
class Payload {
 public:
  Payload() = default;
  Payload(std::span<std::byte> view, Slot slot) : bytes_(view), slot_(slot) {}
  /// A buffer of undefined contents, which may stand in for a slot that this rank cannot map.
  Payload(const std::shared_ptr<BufferPool>& pool, std::size_t bytes, Slot slot = {});

  std::span<std::byte> bytes() const { return bytes_; }
  const Slot& slot() const { return slot_; }
  /// Keeps only its first `bytes`.
  void shorten(std::size_t bytes) { bytes_ = bytes_.first(bytes); }

  std::string text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

  /// The contents, which must be exactly `count` values.
  template <class T>
  std::span<T> as(std::size_t count) const {
    if (bytes_.size() != count * sizeof(T)) throw wrong_length(count * sizeof(T));
    if (slot_.offset % alignof(T) != 0) throw Error("a message named memory that is not aligned");
    return {reinterpret_cast<T*>(bytes_.data()), count};
  }

  /// The same, for a count that only the length tells.
  template <class T>
  std::span<T> as() const {
    return as<T>(bytes_.size() / sizeof(T));
  }

 private:
  using Buffer = std::vector<std::byte>;
  friend class BufferPool;

  struct Recycle {
    std::shared_ptr<BufferPool> pool;
    void operator()(Buffer* buffer) const;
  };

  Error wrong_length(std::size_t expected) const;

  std::unique_ptr<Buffer, Recycle> buffer_;
  std::span<std::byte> bytes_;
  Slot slot_;
};

/// Keeps used buffers, so that a steady exchange of messages allocates nothing. Thread-safe.
class BufferPool {
 private:
  friend class Payload;

  std::unique_ptr<Payload::Buffer> take(std::size_t bytes);
  void give_back(std::unique_ptr<Payload::Buffer> buffer);

  std::mutex mutex_;
  std::vector<std::unique_ptr<Payload::Buffer>> idle_;  // Most recently used last.
};

}  // namespace drover
