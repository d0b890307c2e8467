#include "drover/ps/net/payload.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace drover {

Payload::Payload(const std::shared_ptr<BufferPool>& pool, std::size_t bytes, Slot slot)
    : buffer_(bytes == 0 ? nullptr : pool->take(bytes).release(), Recycle{pool}), slot_(slot) {
  if (buffer_) bytes_ = std::span(*buffer_).first(bytes);
}

void Payload::Recycle::operator()(Buffer* buffer) const {
  pool->give_back(std::unique_ptr<Buffer>(buffer));
}

Error Payload::wrong_length(std::size_t expected) const {
  return Error(
      fmt::format("a message carried {} bytes where {} were expected; check that every "
                  "rank runs the same drover",
                  bytes_.size(), expected));
}

std::unique_ptr<Payload::Buffer> BufferPool::take(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& buffer) {
    return buffer->size() >= bytes && buffer->size() / 2 <= bytes;
  });
  if (found == idle_.rend()) {
    lock.unlock();
    return std::make_unique<Payload::Buffer>(bytes);
  }
  std::unique_ptr<Payload::Buffer> buffer = std::move(*found);
  idle_.erase(std::next(found).base());
  return buffer;
}

void BufferPool::give_back(std::unique_ptr<Payload::Buffer> buffer) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(buffer));
}

}  // namespace drover
