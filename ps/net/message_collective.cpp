// Each part of an exchange has an owner. Every member lends the owner its own copy of that part;
// once it has them all, the owner writes the result into each, and hands them back. That is a
// reduce-scatter and an all-gather in two hops. Owners work on their service threads, beside the
// backward pass, and within a host they work in place.
#include "drover/ps/net/message_collective.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "drover/ps/net/mailbox.h"

namespace drover {
namespace {

/// For a sum, the payload is the member's values.
struct Lend {
  static constexpr Kind kKind{Channel::reducer, 0};
  std::int64_t member;
  Slot slot;
  bool sum;  ///< Or else the result is the owner's own copy.
};

struct Return {
  static constexpr Kind kKind{Channel::collective, 0};
  std::int64_t owner;
};

class Owner final : Role {
 public:
  Owner(Node& node, std::size_t member, std::size_t members)
      : node_(node), member_(member), loans_(members), hosting_(node, Channel::reducer, *this) {}

 private:
  struct Loan {
    Lend lend;
    Payload values;
    int source;
  };

  void handle(Message message) override {
    const auto lend = message.as<Lend>();
    Queue<Loan>& queue = loans_.at(lend.member);
    lenders_ += queue.empty() ? 1 : 0;
    queue.push({lend, std::move(message.payload), message.source});
    if (lenders_ < loans_.size()) return;

    const std::size_t count = loans_[member_].front().lend.slot.bytes / sizeof(float);
    const Payload own = node_.transport().payload_for(loans_[member_].front().lend.slot);
    if (lend.sum) add_up(own.as<float>(count));
    // The owner's own loan goes back last: its task may overwrite the result as soon as it does.
    for (std::size_t i = 1; i <= loans_.size(); ++i) {
      hand_back(loans_[(member_ + i) % loans_.size()], own.as<float>(count));
    }
  }

  /// In member order, so that the bits do not depend on who owns a part.
  void add_up(std::span<float> own) {
    std::array<float, 2048> block;  // NOLINT(*-member-init)
    for (std::size_t first = 0; first < own.size(); first += block.size()) {
      const std::size_t count = std::min(block.size(), own.size() - first);
      std::fill_n(block.begin(), count, 0.0F);
      for (Queue<Loan>& queue : loans_) {
        const float* values = queue.front().values.as<float>(own.size()).data() + first;
        for (std::size_t i = 0; i < count; ++i) block[i] += values[i];
      }
      std::copy_n(block.begin(), count, &own[first]);
    }
  }

  void hand_back(Queue<Loan>& queue, std::span<const float> result) {
    const Loan loan = queue.pop();
    lenders_ -= queue.empty() ? 1 : 0;
    Payload reply = node_.transport().payload_for(loan.lend.slot);
    const std::span<float> copy = reply.as<float>(result.size());
    if (copy.data() != result.data()) std::ranges::copy(result, copy.begin());
    node_.send(loan.source, Return{static_cast<std::int64_t>(member_)}, std::move(reply));
  }

  Node& node_;
  std::size_t member_;
  std::vector<Queue<Loan>> loans_;  // By member.
  std::size_t lenders_ = 0;         // The queues that are not empty.
  Node::Hosting hosting_;
};

class MessageCollective final : public Collective {
 public:
  MessageCollective(Node& node, Device& device, std::vector<int> ranks, Seconds patience)
      : node_(node),
        in_place_(device.uses_host_memory()),
        lane_(device.lane()),
        ranks_(std::move(ranks)),
        member_(static_cast<int>(std::ranges::find(ranks_, node.rank()) - ranks_.begin())),
        patience_(patience),
        lent_(ranks_.size()),
        returns_(node, Channel::collective),
        owner_(node, member_, ranks_.size()) {}

  void start_sum(const Mirror<float>& values, Range range) override {
    start({&values, range, true}, range);
  }

  void start_gather(const Mirror<float>& values) override {
    const std::size_t size = values.host().size();
    start({&values, {0, size}, false}, part_of_member(size, members(), member_));
  }

  void finish() override {
    lend_staged();
    const Seconds deadline = node_.clock().now() + patience_;
    for (; outstanding_ > 0; --outstanding_) {
      const std::optional<Message> message = returns_.receive(deadline);
      if (!message) throw overdue();
      --lent_.at(message->as<Return>().owner);
    }
    for (const Exchange& exchange : started_) exchange.values->upload(*lane_, exchange.range);
    lane_->finish();
    started_.clear();
  }

 private:
  struct Exchange {
    const Mirror<float>* values;
    Range range;
    bool sum;
  };

  int members() const { return static_cast<int>(ranks_.size()); }

  /// A GPU's values are lent one call late, so that it has work while the host waits for them.
  void start(const Exchange& exchange, Range input) {
    lend_staged();
    lane_->follow();
    exchange.values->download(*lane_, input);
    started_.push_back(exchange);
    staged_ = true;
    if (in_place_) lend_staged();
  }

  void lend_staged() {
    constexpr std::size_t kLeastPart = 1 << 14;  // Below this, a message costs more than its sum.
    if (!std::exchange(staged_, false)) return;
    lane_->finish();
    const Exchange& exchange = started_.back();
    const std::span<float> values = exchange.range.of(exchange.values->host());
    const int parts =
        exchange.sum
            ? static_cast<int>(std::min(ceil_div(values.size(), kLeastPart), ranks_.size()))
            : members();
    for (int part = 0; part < parts; ++part) {
      const int owner = exchange.sum ? static_cast<int>(turn_++ % ranks_.size()) : part;
      const Slot slot = node_.transport().slot_of(
          std::as_bytes(part_of_member(values.size(), parts, part).of(values)));
      node_.send(ranks_[owner], Lend{member_, slot, exchange.sum},
                 node_.transport().payload_for(exchange.sum ? slot : Slot{}));
      ++lent_[owner];
      ++outstanding_;
    }
  }

  Error overdue() const {
    const auto late = std::ranges::max_element(lent_) - lent_.begin();
    return Error(fmt::format(
        "{} waited {:g} s for its group to reduce on {}; if steps take that long, raise "
        "--stall-timeout",
        node_.transport().describe(node_.rank()), patience_,
        node_.transport().describe(ranks_[late])));
  }

  Node& node_;
  bool in_place_;
  std::unique_ptr<Lane> lane_;
  std::vector<int> ranks_;
  int member_;
  Seconds patience_;
  std::vector<Exchange> started_;
  bool staged_ = false;    // The last of those is on its way to the host.
  std::size_t turn_ = 0;   // Owners take turns, so that small sums are spread over them too.
  std::vector<int> lent_;  // By owner.
  int outstanding_ = 0;
  Mailbox returns_;
  Owner owner_;
};

}  // namespace

std::unique_ptr<Collective> make_message_collective(Node& node, Device& device,
                                                    std::vector<int> ranks, Seconds patience) {
  return std::make_unique<MessageCollective>(node, device, std::move(ranks), patience);
}

}  // namespace drover
