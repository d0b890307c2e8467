#include "drover/ps/net/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

namespace drover {
namespace {

struct Heartbeat {
  static constexpr Kind kKind{Channel::node, 0};
};
struct Interrupt {
  static constexpr Kind kKind{Channel::node, 1};
};
/// To rank 0, a rank's own error; from rank 0, the job's. The payload is its text.
struct Failure {
  static constexpr Kind kKind{Channel::node, 2};
  ErrorKind kind;
};
struct Leaving {
  static constexpr Kind kKind{Channel::node, 3};
};
struct Dismissed {
  static constexpr Kind kKind{Channel::node, 4};
};

struct GivenUp {
  static constexpr Kind kKind{Channel::node, 5};
  int rank;
};

/// From a rank that is about to abort the job, for a launcher that would let the others live on.
/// The payload is its error's text.
struct Farewell {
  static constexpr Kind kKind{Channel::node, 6};
};

constexpr Seconds kWatchPeriod = 0.1;
constexpr int kHeartbeatsPerTimeout = 8;

}  // namespace

Node::Hosting::Hosting(Node& node, Channel channel, Role& role)
    : slot_(node.roles_.at(static_cast<std::size_t>(channel))) {
  Queue<Message>& early = node.early_.at(static_cast<std::size_t>(channel));
  while (!early.empty()) role.handle(early.pop());
  slot_ = &role;
}

Node::Node(Transport& transport, Clock& clock, NodeOptions options)
    : transport_(transport),
      clock_(clock),
      options_(std::move(options)),
      peers_(transport.size(), {clock.now()}),
      last_watch_(clock.now()),
      last_heartbeat_(clock.now()) {}

void Node::post(int to, Message message) {
  {
    const std::lock_guard lock(mutex_);
    outbox_.push_back({to, std::move(message)});
  }
  transport_.wake();
}

template <class Body>
void Node::send_to_others(const Body& body, std::string_view text) {
  for (int to = 0; to < size(); ++to) {
    if (to != rank()) send(to, body, transport_.copy_of(text));
  }
}

void Node::fail(const Error& error) {
  halt(error, false);
}

void Node::abandon(const Error& error) const {
  if (options_.abandon) options_.abandon(error);
}

void Node::halt(const Error& error, bool overrule) {
  const bool lost = error.kind() == ErrorKind::lost_rank || error.kind() == ErrorKind::dismissed;
  bool first = false;
  {
    const std::lock_guard lock(mutex_);
    first = !failure_;
    if (first || overrule) failure_ = error;
  }
  if (lost) lost_ = true;  // No orderly end is possible: the caller will abort the job.
  if (first && !overrule && !lost) {
    if (rank() == 0) {
      send_to_others(Failure{error.kind()}, error.what());
    } else {
      send(0, Failure{error.kind()}, transport_.copy_of(error.what()));
    }
  }
  stop_.request_stop();
  transport_.wake();
}

std::optional<Error> Node::failure() const {
  const std::lock_guard lock(mutex_);
  if (!failure_) return std::nullopt;
  if (!lost_ || failure_->kind() == ErrorKind::dismissed) return failure_;
  return Error(failure_->what(), ErrorKind::lost_rank);
}

void Node::throw_if_failed() const {
  if (const std::optional<Error> error = failure()) throw Error(*error);
}

bool Node::serve_until(const std::function<bool()>& done, Seconds deadline) {
  const bool in_time = pump([&] { return stop_.stop_requested() || done(); }, deadline);
  throw_if_failed();
  return in_time;
}

Error Node::overdue(int rank, std::string_view activity, Seconds patience) const {
  return Error(fmt::format("{} is still {} after {:g} s; if it needs longer, raise --stall-timeout",
                           transport_.describe(rank), activity, patience));
}

void Node::run(const std::vector<std::function<void()>>& tasks, Seconds patience,
               std::string_view activity) {
  std::atomic<std::size_t> ended = 0;
  std::vector<std::unique_ptr<Task>> threads;
  threads.reserve(tasks.size());
  try {
    for (const std::function<void()>& task : tasks) {
      threads.push_back(clock_.spawn([&] {
        try {
          task();
        } catch (...) {
          fail(to_error(std::current_exception(), transport_.describe(rank())));
        }
        ++ended;
        transport_.wake();
      }));
    }
  } catch (...) {
    fail(to_error(std::current_exception(), transport_.describe(rank()) + ", starting a thread"));
  }
  const auto all_ended = [&] { return ended == threads.size(); };
  if (!pump([&] { return stop_.stop_requested() || all_ended(); }, clock_.now() + patience)) {
    fail(overdue(rank(), activity, patience));
  }
  while (!pump(all_ended, clock_.now() + options_.timeout)) {
    if (const std::optional<Error> error = failure()) abandon(*error);
  }
  throw_if_failed();
}

std::span<std::byte> Node::open_window(std::size_t bytes, bool for_child) {
  if (for_child) transport_.allow_window_file();
  flush();  // Other ranks may need these messages in order to get here.
  return transport_.open_window(bytes);
}

std::optional<Error> Node::conduct(const std::function<void()>& part) {
  for (const std::function<void()>& phase : {part, std::function<void()>([this] { close(); })}) {
    try {
      phase();
    } catch (...) {
      fail(to_error(std::current_exception(), transport_.describe(rank())));
    }
  }
  return failure();
}

void Node::close() {
  if (rank() == 0) {
    int awaited = 1;
    pump(
        [&] {
          while (awaited < size() && (peers_[awaited].leaving || peers_[awaited].given_up))
            ++awaited;
          return lost_ || awaited == size();
        },
        kNever);
    if (!lost_) send_to_others(Dismissed{});
  } else if (!lost_) {
    send(0, Leaving{});
    pump([&] { return lost_ || dismissed_; }, kNever);
  }
  if (const std::optional<Error> error = failure();
      error && error->kind() == ErrorKind::lost_rank) {
    send_to_others(Farewell{}, error->what());
  }
  flush();
  if (!lost_ || !transport_.intact()) transport_.close();
}

void Node::flush() {
  sending_.clear();
  {
    const std::lock_guard lock(mutex_);
    sending_.swap(outbox_);
  }
  for (Outgoing& outgoing : sending_) {
    if (!has_given_up(outgoing.to)) transport_.send(outgoing.to, std::move(outgoing.message));
  }
}

bool Node::pump(const std::function<bool()>& done, Seconds deadline) {
  while (!done()) {
    const Seconds now = clock_.now();
    if (now >= deadline) return false;
    try {
      if (options_.errand.run && now >= next_errand_) {
        next_errand_ = now + options_.errand.period;
        options_.errand.run();
      }
      if (!serve_one(now))
        transport_.wait(
            std::min({deadline, next_watch(), options_.errand.run ? next_errand_ : kNever}));
    } catch (...) {
      fail(to_error(std::current_exception(), transport_.describe(rank())));
    }
  }
  return true;
}

void Node::serve_pending() {
  try {
    while (serve_one(clock_.now())) continue;
  } catch (...) {
    fail(to_error(std::current_exception(), transport_.describe(rank())));
  }
}

/// Returns false if no message had come.
bool Node::serve_one(Seconds now) {
  if (now >= next_watch()) keep_watch(now);
  flush();
  std::optional<Message> message = transport_.receive();
  if (!message) return false;
  peers_[message->source].last_heard = now;
  if (!has_given_up(message->source)) dispatch(std::move(*message));
  return true;
}

Seconds Node::next_watch() const {
  return last_watch_ + std::min(kWatchPeriod, options_.timeout / kHeartbeatsPerTimeout);
}

void Node::dispatch(Message message) {
  const auto channel = static_cast<std::size_t>(message.header.kind.channel);
  if (channel >= kChannels) throw message.unexpected();
  if (message.header.kind.channel == Channel::node) {
    handle_own(message);
  } else if (stop_.stop_requested()) {
    return;  // After a failure, nothing more is applied.
  } else if (roles_[channel] != nullptr) {
    roles_[channel]->handle(std::move(message));
  } else {
    early_[channel].push(std::move(message));
  }
}

void Node::handle_own(const Message& message) {
  if (message.is<Failure>()) {
    halt(Error(message.payload.text(), message.as<Failure>().kind), message.source == 0);
  } else if (message.is<Interrupt>()) {
    interrupt();
  } else if (message.is<Leaving>()) {
    peers_[message.source].leaving = true;
  } else if (message.is<GivenUp>()) {
    const int peer = message.as<GivenUp>().rank;
    if (peer < 0 || peer >= size()) throw message.unexpected();
    if (peer != rank()) forget(peer);
    if (peer == rank() || peer == 0)
      halt(Error(message.payload.text(), ErrorKind::dismissed), true);
  } else if (message.is<Farewell>()) {
    if (!lost_) halt(Error(message.payload.text(), ErrorKind::dismissed), true);
  } else if (message.is<Dismissed>()) {
    dismissed_ = true;
  } else {
    message.as<Heartbeat>();
  }
}

void Node::interrupt() {
  if (interrupted_.exchange(true)) return;
  if (rank() != 0) return send(0, Interrupt{});
  send_to_others(Interrupt{});
  if (!deferring_)
    fail(Error("stopped before training began; nothing was written", ErrorKind::interrupted));
}

void Node::keep_watch(Seconds now) {
  // If this rank was itself suspended, the silence was its own.
  if (now - last_watch_ > options_.timeout / 2) {
    for (Peer& peer : peers_) peer.last_heard = now;
  }
  last_watch_ = now;
  if (lost_) return;

  if (options_.interrupted && options_.interrupted()) interrupt();
  if (now - last_heartbeat_ >= options_.timeout / kHeartbeatsPerTimeout) {
    last_heartbeat_ = now;
    if (rank() == 0) {
      send_to_others(Heartbeat{});
    } else {
      send(0, Heartbeat{});
    }
  }
  // Rank 1 is the first to give up on rank 0, so that the loss is reported once.
  const Seconds patience = options_.timeout * (rank() > 1 ? 1.5 : 1);
  for (int peer = 0; peer < (rank() == 0 ? size() : 1); ++peer) {
    if (peer == rank() || has_given_up(peer) || now - peers_[peer].last_heard <= patience) continue;
    give_up(peer, fmt::format("{} has been silent for {:g} s; if it is only slow, raise --timeout",
                              transport_.describe(peer), patience));
  }
}

void Node::give_up(int peer, const std::string& why) {
  send_to_others(GivenUp{peer}, why);  // To the rank itself too, in case it thaws.
  flush();
  forget(peer);
  if (std::ranges::count(spared_, peer) == 0) throw Error(why, ErrorKind::lost_rank);
  Message news = Message::of(wire::Lost{peer}, transport_.copy_of(why));
  news.source = rank();
  dispatch(std::move(news));
}

void Node::forget(int peer) {
  peers_[peer].given_up = true;
  transport_.abandon(peer);
}

}  // namespace drover
