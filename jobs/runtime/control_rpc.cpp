#include "drover/jobs/runtime/control_rpc.h"

#include "drover/core/text.h"

namespace drover {

std::string describe(const wire::Full& full) {
  return fmt::format(
      "server {} is full: with {}, its table would pass the {} that it may have; resume with more "
      "--servers, or raise --max-server-memory; --min-count and --evict-after keep a table small",
      full.shard, counted(static_cast<std::int64_t>(full.rows), "key"), format_bytes(full.limit));
}

Message ControlRpc::receive(const std::function<std::string()>& culprit) {
  constexpr Seconds kBetweenLooks = 1;
  Clock& clock = node_.clock();
  const Seconds start = clock.now();
  for (Seconds deadline = start + patience_.usual; clock.now() < deadline;) {
    if (node_.interrupted())
      deadline = std::min(deadline, clock.now() + patience_.once_interrupted);
    std::optional<Message> message =
        mailbox_.receive(std::min(deadline, clock.now() + kBetweenLooks));
    if (!message) continue;
    if (message->is<wire::Lost>()) {
      lost_.push_back(message->as<wire::Lost>().rank);
      if (!salvaging_) on_loss_(lost_.back(), message->payload.text());
    }
    if (!message->is<wire::Full>()) return std::move(*message);
    full_table_ = full_table_.value_or(message->as<wire::Full>());
  }
  stalled_ = true;
  throw Error(fmt::format("waited {:.0f} s for {}; if it needs longer, raise --stall-timeout",
                          clock.now() - start, culprit()));
}

}  // namespace drover
