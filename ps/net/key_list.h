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

  /// Whether a key is new cannot be predicted, so nothing here branches on that.
  std::uint32_t add(Key key) {
    keys_[size_] = key;
    for (std::size_t slot = (key * kOdd) >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
      const std::uint32_t number = slots_[slot] + (slots_[slot] >> 31U) * (size_ - kFree);
      if (keys_[number] != key) continue;
      slots_[slot] = number;
      size_ += number == size_ ? 1 : 0;
      return number;
    }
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
