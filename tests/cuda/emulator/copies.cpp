// Copies, and the pinning of host memory that decides when they happen.
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/stats.h"
#include "cuda/emulator/streams.h"

namespace drover::emulator {
namespace {

struct Pin {
  const std::byte* begin;
  const std::byte* end;
};

using Pins = std::map<const void*, std::shared_ptr<Pin>>;

/// A pinned range that overlaps this one, if there is any.
std::shared_ptr<Pin> find_pin(const Pin& range) {
  for (const auto& [start, pin] : immortal<Pins>()) {
    if (pin->begin < range.end && range.begin < pin->end) return pin;
  }
  return nullptr;
}

Pin range_at(const void* address, std::size_t bytes) {
  const auto* begin = static_cast<const std::byte*>(address);
  return {begin, begin + bytes};
}

void require_allocated(const Stream& stream, const void* address, std::size_t bytes) {
  if (is_allocated(stream.device(), address, bytes)) return;
  refuse(cudaErrorInvalidValue,
         std::to_string(bytes) + " bytes do not lie in one allocation of the stream's device");
}

void copy_pageable(Stream& stream, void* to, const void* from, std::size_t bytes, bool upload) {
  ++stats().pageable_async_copies;
  if (upload) {  // The source is staged at once, and lands later.
    const Pin source = range_at(from, bytes);
    return stream.add_copy([to, staged = std::vector(source.begin, source.end)] {
      return std::memcpy(open_storage(to), staged.data(), staged.size()), true;
    });
  }
  stream.add_copy([=] { return std::memcpy(to, open_storage(from), bytes), true; });
  stream.note_wait();
  stream.end().await();
}

void copy(Stream& stream, void* to, const void* from, std::size_t bytes, bool upload) {
  require_allocated(stream, upload ? to : from, bytes);
  const Pin host = range_at(upload ? from : to, bytes);
  if (host.begin == nullptr || is_device_address(host.begin))
    refuse(cudaErrorInvalidValue, "the host side of a copy is not host memory");
  const std::shared_ptr<Pin> pin = find_pin(host);
  if (pin && (host.begin < pin->begin || host.end > pin->end))
    refuse(cudaErrorInvalidValue, "a copy crosses the edge of a pinned range");
  (upload ? stats().bytes_to_device : stats().bytes_to_host) += bytes;
  if (!pin) return copy_pageable(stream, to, from, bytes, upload);
  stream.add_copy([=, pinned = std::weak_ptr(pin)] {
    if (pinned.expired()) {
      crash("host memory was unpinned while a copy was in flight");
    } else {
      std::memcpy(upload ? open_storage(to) : to, upload ? from : open_storage(from), bytes);
    }
    return true;
  });
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cudaError_t cudaHostRegister(void* address, std::size_t bytes, unsigned) {
  return runtime_call([&] {
    if (address == nullptr || bytes == 0 || is_device_address(address))
      refuse(cudaErrorInvalidValue, "only host memory can be pinned");
    if (find_pin(range_at(address, bytes))) throw Refusal{cudaErrorHostMemoryAlreadyRegistered};
    immortal<Pins>()[address] = std::make_shared<Pin>(range_at(address, bytes));
  });
}

cudaError_t cudaHostUnregister(void* address) {
  return runtime_call([&] {
    if (immortal<Pins>().erase(address) == 0) throw Refusal{cudaErrorHostMemoryNotRegistered};
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  return runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_current_stream(handle);
    if (bytes == 0) return;
    if (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost)
      return copy(*stream, to, from, bytes, kind == cudaMemcpyHostToDevice);
    if (kind != cudaMemcpyDeviceToDevice)
      refuse(cudaErrorNotSupported, "this kind of copy is not emulated");
    require_allocated(*stream, to, bytes);
    require_allocated(*stream, from, bytes);
    stream->add_copy(
        [=] { return std::memcpy(open_storage(to), open_storage(from), bytes), true; });
  });
}

cudaError_t cudaMemsetAsync(void* address, int value, std::size_t bytes, cudaStream_t handle) {
  return runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_current_stream(handle);
    if (bytes == 0) return;
    stream->launch({"", [=](Stream& on) {
                      require_allocated(on, address, bytes);
                      on.add([=] { return fill(address, value, bytes), true; });
                    }});
  });
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
