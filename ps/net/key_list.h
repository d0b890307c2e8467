#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drover/ps/net/keys.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Numbers distinct keys in the order that they first come. It keeps its memory when cleared.
class KeyList {
 public:
  /// Makes room for `most` keys, which must be under 2^31.
  void clear(std::size_t most);

  /// Writes the number of each of key_at(0), key_at(1)...
  template <class KeyAt>
  void add(std::size_t count, const KeyAt& key_at, std::uint32_t* numbers) {
    // Copies, which no store through `numbers` could change.
    Key* keys = keys_.data();
    std::uint32_t* slots = slots_.data();
    const std::size_t mask = slots_.size() - 1;
    const unsigned shift = shift_;
    std::uint32_t size = size_;
    for (std::size_t i = 0; i < count; ++i) {
      const Key key = key_at(i);
      std::size_t slot = (key * kOdd) >> shift;
      while (slots[slot] != kFree && keys[slots[slot]] != key) slot = (slot + 1) & mask;
      if (slots[slot] == kFree) keys[slots[slot] = size++] = key;
      numbers[i] = slots[slot];
    }
    size_ = size;
  }
  std::uint32_t add(Key key) {
    std::uint32_t number = 0;
    add(
        1, [=](std::size_t) { return key; }, &number);
    return number;
  }

  std::span<const Key> keys() const { return std::span(keys_).first(size_); }

 private:
  static constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15ULL;
  static constexpr std::uint32_t kFree = ~0U;

  std::vector<Key> keys_;
  std::vector<std::uint32_t> slots_;  // A key's number, or kFree.
  std::uint32_t size_ = 0;
  unsigned shift_ = 0;
};

/// Which of some keys each shard holds.
class Routes {
 public:
  /// The keys must outlive the routes.
  void plan(std::span<const Key> keys, std::size_t shards);

  std::span<const Key> keys() const { return keys_; }
  /// A shard's keys, with their `width` floats each from `rows`, as KeyedRows.
  Payload pack(const Transport& transport, std::size_t shard, std::span<const float> rows,
               std::size_t width) const;
  /// Puts a shard's answer, of `width` floats for each of its keys, in their places in `rows`.
  void unpack(const Payload& answer, std::size_t shard, std::span<float> rows,
              std::size_t width) const;

 private:
  std::span<const std::uint32_t> to(std::size_t shard) const {
    return std::span(positions_).subspan(ends_[shard], ends_[shard + 1] - ends_[shard]);
  }
  std::span<const Key> keys_;
  std::vector<std::uint32_t> positions_;
  std::vector<std::uint32_t> ends_;
};

}  // namespace drover
