#include "drover/ps/client/calls.h"

#include <thread>

namespace drover::service {

std::optional<Message> await_message(Transport& transport, Clock& clock, Seconds patience) {
  constexpr Seconds kAwake = 200e-6;
  for (const Seconds start = clock.now();;) {
    if (std::optional<Message> message = transport.receive()) return message;
    const Seconds waited = clock.now() - start;
    if (waited > patience) return std::nullopt;
    waited < kAwake ? std::this_thread::yield() : transport.wait(start + patience);
  }
}

}  // namespace drover::service
