#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "drover/ps/net/node.h"
#include "drover/ps/net/protocol.h"
#include "drover/ps/server/shard.h"

// What servers and replicas have in common.
namespace drover {

/// Answers a wire::Load or a wire::Save, as the holder of shard number `index`.
void load_or_save(Node& node, Shard& shard, int index, const Message& message);

/// Sends `to` a wire::Saved.
void send_image(Node& node, const Shard& shard, int index, int to);

/// Answers a wire::Fetch or a wire::Put on a channel. `memory_of` a Stretch gives all its bytes.
/// Returns false for any other message.
template <Channel To, class Find>
bool fetch_or_put(Node& node, const Message& message, const Find& memory_of) {
  const bool fetch = message.is<wire::Fetch<To>>();
  if (!fetch && !message.is<wire::Put<To>>()) return false;
  const wire::Stretch stretch =
      fetch ? message.as<wire::Fetch<To>>().stretch : message.as<wire::Put<To>>().stretch;
  const std::span<std::byte> memory = memory_of(stretch);
  if (stretch.bytes.end > memory.size()) throw message.unexpected();
  const std::span<std::byte> part = stretch.bytes.of(memory);
  if (!fetch) std::ranges::copy(message.payload.as<std::byte>(part.size()), part.begin());
  node.send(message.source, wire::Transferred{stretch.number},
            fetch ? node.transport().copy_of(part) : Payload());
  return true;
}

Error non_finite_gradient(const Node& node, std::int64_t worker, int rank, std::int64_t step);

}  // namespace drover
