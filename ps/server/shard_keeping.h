#pragma once

#include <cstdint>

#include "drover/ps/net/node.h"
#include "drover/ps/server/shard.h"

// What servers and replicas have in common.
namespace drover {

/// Answers a wire::Load or a wire::Save, as the holder of shard number `index`.
void load_or_save(Node& node, Shard& shard, int index, const Message& message);

/// Sends `to` a wire::Saved.
void send_image(Node& node, const Shard& shard, int index, int to);

Error non_finite_gradient(const Node& node, std::int64_t worker, int rank, std::int64_t step);

}  // namespace drover
