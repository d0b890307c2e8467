#include "drover/ps/net/key_list.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "drover/core/error.h"

namespace drover {
namespace {

void copy_row(const float* from, std::size_t width, float* to) {
  if (width == 1) {
    *to = *from;  // The usual case, for which a call to memmove would cost more than all the rest.
  } else {
    std::copy_n(from, width, to);
  }
}

}  // namespace

void KeyList::clear(std::size_t most) {
  if (most >= std::size_t{1} << 31U) throw Error("a step has 2^31 features or more; lower --batch");
  size_ = 0;
  keys_.resize(std::max(keys_.size(), most + 1));
  slots_.assign(std::bit_ceil(most + most / 2 + 2), kFree);
  shift_ = 64 - std::countr_zero(slots_.size());
}

void Routes::plan(std::span<const Key> keys, std::size_t shards) {
  keys_ = keys;
  positions_.resize(keys.size());
  if (shards == 1) {
    std::iota(positions_.begin(), positions_.end(), 0);
    ends_.assign({0, static_cast<std::uint32_t>(keys.size())});
    return;
  }
  // A counting sort, in which ends_[shard + 1] runs from the shard's start to its end.
  ends_.assign(shards + 2, 0);
  for (const Key key : keys) ++ends_[shard_of_key(key, shards) + 2];
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  for (std::uint32_t i = 0; i < keys.size(); ++i) {
    positions_[ends_[shard_of_key(keys[i], shards) + 1]++] = i;
  }
}

Payload Routes::pack(const Transport& transport, std::size_t shard, std::span<const float> rows,
                     std::size_t width) const {
  const std::span<const std::uint32_t> positions = to(shard);
  Payload payload = transport.buffer(KeyedRows::bytes_for(positions.size(), width));
  const KeyedRows out(payload, width);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    out.keys[i] = keys_[positions[i]];
    if (width > 0) copy_row(&rows[positions[i] * width], width, &out.values[i * width]);
  }
  return payload;
}

void Routes::unpack(const Payload& answer, std::size_t shard, std::span<float> rows,
                    std::size_t width) const {
  const float* row = answer.as<float>(to(shard).size() * width).data();
  for (const std::size_t position : to(shard)) {
    copy_row(row, width, &rows[position * width]);
    row += width;
  }
}

}  // namespace drover
