#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/core/queue.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Takes one channel's messages on the service thread. It must not block.
class Role : Immovable {
 public:
  virtual ~Role() = default;
  virtual void handle(Message message) = 0;
};

namespace wire {

/// From rank 0's Node to its coordinator: the job goes on without this rank, which was silent.
/// Nothing more is heard from it. The payload says so, for the user.
struct Lost {
  static constexpr Kind kKind{Channel::coordinator, 255};
  int rank;
};

}  // namespace wire

struct NodeOptions {
  Seconds timeout = 120;  ///< A rank that is silent for this long is lost.
  /// Polled on the service thread; true once the user wants the job to stop.
  std::function<bool()> interrupted;
  /// Called when the job has failed and a task will not end, so nothing can unwind. It should end
  /// the process.
  std::function<void(const Error&)> abandon;
  /// Other work for the service thread, such as another Node's. It must not block.
  struct Errand {
    std::function<void()> run;
    Seconds period = kNever;
  } errand;
};

/// One rank's part in a job. The thread that makes it is the rank's service thread: it owns the
/// transport, hands messages to roles, and trades heartbeats with rank 0. Slow work runs in tasks.
///
/// The first error on any rank travels to rank 0 and from there to all, which stop their tasks.
/// `conduct` then returns that same error everywhere.
class Node : Immovable {
 public:
  /// Keeps a role attached to its channel.
  class Hosting : Immovable {
   public:
    Hosting(Node& node, Channel channel, Role& role);
    ~Hosting() { slot_ = nullptr; }

   private:
    Role*& slot_;
  };

  Node(Transport& transport, Clock& clock, NodeOptions options);

  // For any thread.

  int rank() const { return transport_.rank(); }
  int size() const { return transport_.size(); }
  const Transport& transport() const { return transport_; }
  Clock& clock() const { return clock_; }

  template <class Body>
  void send(int to, const Body& body, Payload payload = {}) {
    post(to, Message::of(body, std::move(payload)));
  }
  void post(int to, Message message);

  /// Ends the job, unless it has already failed.
  void fail(const Error& error);
  std::optional<Error> failure() const;
  /// Likewise, when a thread is stuck and nothing can unwind.
  void abandon(const Error& error) const;

  /// Signalled when the job fails.
  std::stop_token stop_token() const { return stop_.get_token(); }
  /// An interrupt fails the job until this is called, as there is nothing to save. After it, tasks
  /// are expected to poll `interrupted`.
  void defer_interrupts() { deferring_ = true; }
  /// Whether any rank was asked to stop.
  bool interrupted() const { return interrupted_; }

  /// Runs this rank's whole part on the service thread, waits for the other ranks to end theirs,
  /// and closes the transport. Returns the job's error, if it failed. After a lost rank, nothing is
  /// waited for, and the
  /// transport may be left open.
  std::optional<Error> conduct(const std::function<void()>& part);

  // For that part. Each throws the job's error if there is one.

  /// From now on, the silence of one of these ranks does not fail the job: all ranks give it up,
  /// and the coordinator is sent wire::Lost. For rank 0.
  void can_spare(std::vector<int> ranks) { spared_ = std::move(ranks); }
  bool has_given_up(int rank) const { return peers_[rank].given_up; }

  /// Returns false if the deadline comes first.
  bool serve_until(const std::function<bool()>& done, Seconds deadline = kNever);
  /// Serves what has come, without waiting or throwing; for a thread that is in another Node.
  void serve_pending();

  /// Runs each task on a thread of its own, and serves until all have ended. The job fails if they
  /// are still at their `activity` after `patience`.
  void run(const std::vector<std::function<void()>>& tasks, Seconds patience = kNever,
           std::string_view activity = {});
  /// The error for a rank that is alive, but late.
  Error overdue(int rank, std::string_view activity, Seconds patience) const;
  /// With `for_child`, Transport::window_file describes it.
  std::span<std::byte> open_window(std::size_t bytes, bool for_child = false);

 private:
  struct Outgoing {
    int to;
    Message message;
  };

  struct Peer {
    Seconds last_heard;
    bool leaving = false;
    bool given_up = false;
  };

  void close();
  void flush();
  bool pump(const std::function<bool()>& done, Seconds deadline);
  bool serve_one(Seconds now);
  Seconds next_watch() const;
  void dispatch(Message message);
  void handle_own(const Message& message);
  void keep_watch(Seconds now);
  void give_up(int peer, const std::string& why);
  void forget(int peer);
  void interrupt();
  void halt(const Error& error, bool overrule);
  void throw_if_failed() const;
  template <class Body>
  void send_to_others(const Body& body, std::string_view text = {});

  Transport& transport_;
  Clock& clock_;
  NodeOptions options_;
  std::stop_source stop_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> deferring_ = false;

  mutable std::mutex mutex_;  // Guards the next two.
  std::vector<Outgoing> outbox_;
  std::optional<Error> failure_;

  std::vector<Outgoing> sending_;
  std::array<Role*, kChannels> roles_{};
  std::array<Queue<Message>, kChannels> early_;  // Messages that came before their role.

  std::vector<Peer> peers_;  // By rank.
  std::vector<int> spared_;
  Seconds last_watch_;
  Seconds last_heartbeat_;
  Seconds next_errand_ = 0;
  std::atomic<bool> lost_ = false;

  bool dismissed_ = false;
};

}  // namespace drover
