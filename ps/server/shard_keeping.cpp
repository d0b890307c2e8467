#include "drover/ps/server/shard_keeping.h"

#include <fmt/format.h>

#include <utility>

#include "drover/ps/net/protocol.h"

namespace drover {

void send_image(Node& node, const Shard& shard, int index, int to) {
  Payload image = node.transport().buffer(shard.image_size() * sizeof(float));
  shard.save(image.as<float>(shard.image_size()));
  node.send(to, wire::Saved{index, shard.progress()}, std::move(image));
}

void load_or_save(Node& node, Shard& shard, int index, const Message& message) {
  if (message.is<wire::Save>()) {
    send_image(node, shard, index, message.source);
  } else {
    const Progress progress = message.as<wire::Load>().progress;
    shard.load(message.payload.as<float>(shard.image_size()), progress);
    node.send(message.source, wire::Loaded{index});
  }
}

Error non_finite_gradient(const Node& node, std::int64_t worker, int rank, std::int64_t step) {
  return Error(fmt::format(
      "the gradient of worker {} ({}) at step {} is not finite, and was not applied; lower --lr, "
      "set --clip-norm, or scale the data",
      worker, node.transport().describe(rank), step));
}

}  // namespace drover
