#include "drover/jobs/tasks/value_copier.h"

#include <algorithm>

namespace drover::tasks {
namespace {

constexpr std::uint64_t kChunkBytes = 1 << 21;
constexpr int kMostInFlight = 8;

struct ChunkWanted {
  static constexpr Kind kKind{Channel::window, 0};
  ValueCopier::Copy part;
  bool is_last;
};

/// The payload is its bytes.
struct Chunk {
  static constexpr Kind kKind{Channel::window, 1};
  ChunkWanted wanted;
};

struct CopierDismissed {
  static constexpr Kind kKind{Channel::window, 2};
};

}  // namespace

void ValueCopier::run() {
  for (Message message; !(message = mailbox_.receive(kNever).value()).is<CopierDismissed>();
       ask_for_more()) {
    if (message.is<Copy>()) {
      copies_.push(message.as<Copy>());
    } else if (message.is<ChunkWanted>()) {
      const auto wanted = message.as<ChunkWanted>();
      Payload bytes = node_.transport().buffer(wanted.part.from.bytes);
      files_.read(wanted.part.from, bytes.bytes());
      node_.send(message.source, Chunk{wanted}, std::move(bytes));
    } else {
      const auto [part, is_last] = message.as<Chunk>().wanted;
      files_.write(part.to, message.payload.bytes());
      --chunks_in_flight_;
      if (is_last) node_.send(kCoordinatorRank, wire::Copied{part.object, part.host});
    }
  }
}

void ValueCopier::dismiss() const {
  node_.send(node_.rank(), CopierDismissed{});
}

void ValueCopier::ask_for_more() {
  for (; chunks_in_flight_ < kMostInFlight && !copies_.empty(); ++chunks_in_flight_) {
    Copy& rest = copies_.front();
    Copy part = rest;
    part.from.bytes = std::min(kChunkBytes, rest.from.bytes);
    rest.from = {rest.from.offset + part.from.bytes, rest.from.bytes - part.from.bytes,
                 rest.from.on_disk};
    rest.to.offset += part.from.bytes;
    node_.send(part.source_rank, ChunkWanted{part, rest.from.bytes == 0});
    if (rest.from.bytes == 0) copies_.pop();
  }
}

}  // namespace drover::tasks
