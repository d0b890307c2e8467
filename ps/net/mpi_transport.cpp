// A message is one fixed-size envelope, followed by its payload in chunks unless that lies in a
// window that both ranks map.
//
// MPI's own waits spin, so this sleeps between tests instead. A sender on the same host rings the
// receiver's doorbell, which ends the sleep at once; for other senders the sleep is kept short.
#include "drover/ps/net/mpi_transport.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <list>
#include <new>
#include <utility>
#include <vector>

#include "drover/core/mpi.h"
#include "drover/core/process.h"
#include "drover/core/queue.h"

namespace drover {
namespace {

constexpr int kEnvelopeTag = 0;
constexpr int kChunkTag = 1;
constexpr std::uint32_t kProtocol = 0x44520002;
constexpr std::uint64_t kLargestPayload = std::uint64_t{1} << 40U;

struct Envelope {
  std::uint32_t protocol = kProtocol;
  std::uint32_t by_address = 0;
  std::uint64_t payload_bytes = 0;
  Slot slot;
  Header header;
};

struct Doorbell {
  Bell bell;
  std::atomic<std::uint64_t> letters = 0;  ///< Envelopes sent by ranks that ring.
};

/// A message on its way in or out. MPI owns its memory until the requests complete.
struct Transfer {
  int peer = 0;
  Envelope envelope;
  Payload payload;
  std::vector<MPI_Request> requests;

  bool test() {
    int done = 1;
    mpi::check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done,
                           MPI_STATUSES_IGNORE));
    return done != 0;
  }
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm communicator, Clock& clock, const MpiOptions& options)
      : clock_(clock),
        options_(options),
        world_(communicator, options.timeout),
        host_(mpi::Communicator::on_this_host(world_)),
        neighbours_(host_.allgather(world_.rank())),
        processes_(host_.allgather(ProcessId::own())),
        abandoned_(world_.size()),
        doorbells_(world_.size()),
        sent_(world_.size()),
        blocked_in_scan_(world_.size()) {
    join(world_.rank(), gather_locations());
    hang_doorbells();
  }

  std::span<std::byte> open_window(std::size_t bytes) override {
    if (bell_window_ && bell_window_->usable()) window_.emplace(host_, bytes);
    // The last blocking call before `close` is behind.
    yielded_ = options_.alone_in_mpi && mpi::set_yield_when_idle(false);
    if (!window_ || !window_->usable()) {
      const std::span<std::byte> own = open_private_window(bytes + 1);  // Null is not mapped.
      map_window(rank(), own);
      return own.first(bytes);
    }
    for (int i = 0; i < host_.size(); ++i) map_window(neighbours_[i], window_->part(i));
    return window_->part(host_.rank()).first(bytes);
  }

  void allow_window_file() override { window_needs_file_ = true; }

  FilePart window_file() const override {
    if (private_file_) return {private_file_->file().number()};
    return window_.value().file_of(host_.rank());
  }

  void send(int to, Message message) override {
    last_activity_ = clock_.now();
    if (to == rank()) {
      message.source = to;
      arrived_.push(std::move(message));
      return;
    }
    const bool by_address = travels_by_address(message.payload, to);
    Transfer& transfer = begin_transfer(outbound_, to);
    transfer.envelope = {kProtocol, by_address ? 1U : 0U, message.payload.bytes().size(),
                         message.payload.slot(), message.header};
    transfer.payload = std::move(message.payload);
    std::atomic_thread_fence(std::memory_order_release);  // Window writes go before the envelope.
    mpi::check(MPI_Isend(&transfer.envelope, sizeof(Envelope), MPI_BYTE, to, kEnvelopeTag,
                         world_.handle(), &transfer.requests.emplace_back()));
    if (!by_address) post_chunks(transfer, MPI_Isend);
    ++sent_[to];
    if (Doorbell* doorbell = doorbells_[to]) {
      ++doorbell->letters;
      clock_.ring(doorbell->bell);
    }
  }

  std::optional<Message> receive() override {
    if (arrived_.empty() && size() > 1) {
      retire_sends();
      open_envelopes();
      retire_receives();
    }
    if (arrived_.empty()) return std::nullopt;
    return arrived_.pop();
  }

  void wait(Seconds deadline) override {
    constexpr Seconds kShortest = 20e-6;
    constexpr Seconds kLongestInTransfer = 100e-6;
    constexpr Seconds kLongestIdle = 1e-3;
    Doorbell& mine = *doorbells_[rank()];
    const bool transferring =
        !inbound_.empty() || !outbound_.empty() || mine.letters > letters_opened_;
    if (transferring || !everyone_rings_) {
      // Sleeping for a share of the time spent idle bounds the delay by that share.
      const Seconds now = clock_.now();
      const Seconds longest = transferring ? kLongestInTransfer : kLongestIdle;
      deadline =
          std::min(deadline, now + std::clamp((now - last_activity_) / 8, kShortest, longest));
    }
    if (mine.bell.rings == rings_seen_) clock_.wait(mine.bell, rings_seen_, deadline);
    rings_seen_ = mine.bell.rings;
  }

  void wake() override { clock_.ring(doorbells_[rank()]->bell); }

  void close() override {
    if (!intact()) return linger();
    if (yielded_) mpi::set_yield_when_idle(true);
    std::uint64_t expected = 0;
    MPI_Request counting = MPI_REQUEST_NULL;
    mpi::check(MPI_Ireduce_scatter_block(sent_.data(), &expected, 1, MPI_UINT64_T, MPI_SUM,
                                         world_.handle(), &counting));
    mpi::await(counting, options_.timeout, "closing");
    const Seconds deadline = clock_.now() + options_.timeout;
    while (envelopes_opened_ < expected || !inbound_.empty() || !outbound_.empty()) {
      if (clock_.now() > deadline)
        throw Error("the last messages never arrived", ErrorKind::lost_rank);
      if (!receive()) clock_.sleep(100e-6);
    }
    world_.all(true);  // The calls below spin until every rank has made them.

    host_.free();
    world_.free();
  }

  void abandon(int peer) override {
    Transport::abandon(peer);
    abandoned_[peer] = true;
    for (Transfers* list : {&inbound_, &outbound_}) {
      for (auto next = list->begin(); next != list->end();) {
        if (const auto transfer = next++; transfer->peer == peer)
          stranded_.splice(stranded_.end(), *list, transfer);
      }
    }
  }

  void end_abandoned() override {
    for (std::size_t i = 0; i < neighbours_.size(); ++i) {
      if (abandoned_[neighbours_[i]]) processes_[i].kill();
    }
  }

 private:
  using Transfers = std::list<Transfer>;

  void linger() {
    constexpr Seconds kMoment = 1;
    for (const Seconds deadline = clock_.now() + kMoment;
         !outbound_.empty() && clock_.now() < deadline;) {
      if (!receive()) clock_.sleep(1e-3);
    }
  }

  std::span<std::byte> open_private_window(std::size_t bytes) {
    if (window_needs_file_) return private_file_.emplace(SharedMemory::make_file(), bytes).bytes();
    private_window_ = buffer(bytes);  // The heap may have huge pages, where a file does not.
    std::ranges::fill(private_window_.bytes(), std::byte{0});
    return private_window_.bytes();
  }

  std::vector<Location> gather_locations() const {
    struct Card {
      std::array<char, MPI_MAX_PROCESSOR_NAME> name;
      int host;
    } mine{{}, neighbours_.front()};
    int length = 0;
    mpi::check(MPI_Get_processor_name(mine.name.data(), &length));
    std::vector<Location> all;
    for (const Card& card : world_.allgather(mine)) all.push_back({card.name.data(), card.host});
    return all;
  }

  void hang_doorbells() {
    doorbells_[rank()] = &private_doorbell_;
    if (options_.shared_memory && host_.size() > 1) bell_window_.emplace(host_, sizeof(Doorbell));
    if (bell_window_ && bell_window_->usable()) {
      for (int i = 0; i < host_.size(); ++i) {  // A window starts as zeros, and so does a Doorbell.
        doorbells_[neighbours_[i]] = reinterpret_cast<Doorbell*>(bell_window_->part(i).data());
      }
    }
    everyone_rings_ = std::ranges::count(doorbells_, nullptr) == 0;
  }

  Transfer& begin_transfer(Transfers& list, int peer) {
    if (spare_.empty()) spare_.emplace_back();
    list.splice(list.end(), spare_, spare_.begin());
    list.back().peer = peer;
    return list.back();
  }

  void end_transfer(Transfers& list, Transfers::iterator transfer) {
    transfer->payload = {};
    transfer->requests.clear();
    spare_.splice(spare_.begin(), list, transfer);
    last_activity_ = clock_.now();
  }

  template <class Post>
  void post_chunks(Transfer& transfer, Post post) {
    for (std::span<std::byte> rest = transfer.payload.bytes(); !rest.empty();) {
      const std::size_t bytes = std::min(rest.size(), options_.chunk_bytes);
      mpi::check(post(rest.data(), static_cast<int>(bytes), MPI_BYTE, transfer.peer, kChunkTag,
                      world_.handle(), &transfer.requests.emplace_back()));
      rest = rest.subspan(bytes);
    }
  }

  void retire_sends() {
    for (auto next = outbound_.begin(); next != outbound_.end();) {
      if (const auto transfer = next++; transfer->test()) end_transfer(outbound_, transfer);
    }
  }

  void open_envelopes() {
    // A probe that fails also advances MPI, so a second one may succeed.
    for (int misses = 0; misses < 2;) {
      int found = 0;
      MPI_Status status;
      mpi::check(MPI_Iprobe(MPI_ANY_SOURCE, kEnvelopeTag, world_.handle(), &found, &status));
      if (found != 0) {
        open_envelope(status);
      } else {
        ++misses;
      }
    }
  }

  void open_envelope(const MPI_Status& status) {
    const int source = status.MPI_SOURCE;
    int bytes = 0;
    mpi::check(MPI_Get_count(&status, MPI_BYTE, &bytes));
    Envelope envelope{.protocol = 0};
    if (bytes == sizeof envelope) {
      mpi::check(MPI_Recv(&envelope, bytes, MPI_BYTE, source, kEnvelopeTag, world_.handle(),
                          MPI_STATUS_IGNORE));
    }
    if (envelope.protocol != kProtocol) {
      throw Error(fmt::format("{} speaks another protocol; run the same drover on every rank",
                              describe(source)),
                  ErrorKind::lost_rank);
    }
    std::atomic_thread_fence(std::memory_order_acquire);
    ++envelopes_opened_;
    if (doorbells_[source] != nullptr) ++letters_opened_;

    if (abandoned_[source]) return;  // It has thawed. Its chunks, if any, are never asked for.

    const bool by_address = envelope.by_address != 0;
    const Slot& slot = envelope.slot;
    if (envelope.header.body_bytes > envelope.header.body.size() ||
        envelope.payload_bytes > kLargestPayload ||
        (by_address && (!slot.exists() || slot.owner >= size() ||
                        !maps_window_of(static_cast<int>(slot.owner))))) {
      throw Error(fmt::format("{} sent a malformed message", describe(source)),
                  ErrorKind::lost_rank);
    }
    Payload payload = by_address ? payload_for(envelope.slot)
                                 : landing_place(envelope.slot, envelope.payload_bytes);
    Transfer& transfer = begin_transfer(inbound_, source);
    transfer.envelope = envelope;
    transfer.payload = std::move(payload);
    if (!by_address) post_chunks(transfer, MPI_Irecv);
  }

  /// A message waits for those before it from the same rank, and for no others.
  void retire_receives() {
    ++scan_;
    for (auto next = inbound_.begin(); next != inbound_.end();) {
      const auto transfer = next++;
      if (blocked_in_scan_[transfer->peer] == scan_ || !transfer->test()) {
        blocked_in_scan_[transfer->peer] = scan_;
        continue;
      }
      arrived_.push({transfer->envelope.header, std::move(transfer->payload), transfer->peer});
      end_transfer(inbound_, transfer);
    }
  }

  Clock& clock_;
  MpiOptions options_;
  mpi::Communicator world_;
  mpi::Communicator host_;
  std::vector<int> neighbours_;  // The ranks of this host.

  std::vector<ProcessId> processes_;  // And who they are.
  std::vector<bool> abandoned_;       // By rank.
  std::optional<mpi::SharedWindow> window_;
  Payload private_window_;
  std::optional<SharedMemory> private_file_;
  bool window_needs_file_ = false;

  std::optional<mpi::SharedWindow> bell_window_;
  Doorbell private_doorbell_;
  std::vector<Doorbell*> doorbells_;  // By rank; null where there is none to ring.
  bool everyone_rings_ = false;
  std::uint32_t rings_seen_ = 0;
  std::uint64_t letters_opened_ = 0;
  Seconds last_activity_ = 0;
  bool yielded_ = false;

  Transfers outbound_, inbound_, spare_;  // Lists, for stable addresses; nodes are reused.
  Transfers stranded_;  // With abandoned ranks. MPI may yet touch them, so they are never reused.
  Queue<Message> arrived_;
  std::vector<std::uint64_t> sent_;
  std::uint64_t envelopes_opened_ = 0;
  std::vector<std::uint64_t> blocked_in_scan_;
  std::uint64_t scan_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(MPI_Comm communicator, Clock& clock,
                                              const MpiOptions& options) {
  return std::make_unique<MpiTransport>(communicator, clock, options);
}

}  // namespace drover
