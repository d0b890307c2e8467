#pragma once

#include <cstdint>
#include <span>

#include "drover/core/random.h"
#include "drover/ps/net/payload.h"

namespace drover {

/// Names a row of a table. Every value is allowed.
using Key = std::uint64_t;

/// Spreads 32 random bits evenly over [0, count).
inline std::size_t scale_down(std::uint64_t bits, std::size_t count) {
  return (bits * count) >> 32U;
}

inline std::size_t shard_of_key(Key key, std::size_t shards) {
  return scale_down(mix_bits(key) >> 32U, shards);
}

/// Whether two shards, each of its own count of them, can have a key in common.
inline bool share_keys(std::size_t shard, std::size_t shards, std::size_t other,
                       std::size_t others) {
  return shard * others < (other + 1) * shards && other * shards < (shard + 1) * others;
}

/// A payload that holds keys, and then `width` floats for each.
struct KeyedRows {
  std::span<Key> keys;
  std::span<float> values;

  static std::size_t bytes_for(std::size_t count, std::size_t width) {
    return count * (sizeof(Key) + width * sizeof(float));
  }

  KeyedRows(const Payload& payload, std::size_t width) {
    const std::size_t count = payload.bytes().size() / bytes_for(1, width);
    std::byte* bytes = payload.as<std::byte>(bytes_for(count, width)).data();
    keys = {reinterpret_cast<Key*>(bytes), count};
    values = {reinterpret_cast<float*>(bytes + keys.size_bytes()), count * width};
  }
};

}  // namespace drover
