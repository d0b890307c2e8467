#include "drover/core/shared_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "drover/core/error.h"

namespace drover {

Descriptor SharedMemory::make_file() {
  Descriptor file(memfd_create("drover", MFD_CLOEXEC));
  if (file.number() < 0) throw Error("cannot make shared memory: " + system_message(errno));
  return file;
}

SharedMemory::SharedMemory(Descriptor file, std::size_t bytes)
    : file_(std::move(file)), memory_(nullptr, Unmap{bytes}) {
  bytes = std::max<std::size_t>(bytes, 1);  // An empty mapping is refused.
  void* address = ftruncate(file_.number(), static_cast<off_t>(bytes)) != 0
                      ? MAP_FAILED
                      : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number(), 0);
  if (address == MAP_FAILED) throw Error("cannot map shared memory: " + system_message(errno));
  memory_.reset(static_cast<std::byte*>(address));
}

void SharedMemory::Unmap::operator()(std::byte* address) const {
  munmap(address, std::max<std::size_t>(bytes, 1));
}

}  // namespace drover
