#include "drover/ps/client/table_client.h"

namespace drover {

TableClient::TableClient(Node& node, const Options& options)
    : transport_(node.transport()),
      width_(options.width),
      requests_(node, options.worker, options.ranks, options.patience) {}

Ticket TableClient::pull(const Routes& keys, std::int64_t pushes_first) {
  return read(wire::Read::to_train, requests_.clock() + pushes_first, keys);
}

Ticket TableClient::peek(const Routes& keys) {
  return read(wire::Read::as_is, 0, keys);
}

Ticket TableClient::read(wire::Read read, std::int64_t clock, const Routes& keys) {
  return requests_.pull(read, clock, [&](int shard, wire::ReturnAddress&) {
    return keys.pack(transport_, shard, {}, 0);
  });
}

void TableClient::wait(Ticket read, const Routes& keys, std::span<float> rows) {
  const Requests::Answer& answer = requests_.wait(read);
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    keys.unpack(answer.payloads[shard], shard, rows, width_);
  }
}

Ticket TableClient::push(const Routes& keys, std::span<const float> gradient, Commit commit) {
  return requests_.push(commit, wire::Read::nothing, [&](int shard, wire::ReturnAddress&) {
    return commit.samples > 0 ? keys.pack(transport_, shard, gradient, width_) : Payload();
  });
}

}  // namespace drover
