#include "drover/jobs/tasks/agent.h"

#include <nlohmann/json.hpp>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>

#include "drover/jobs/tasks/frames.h"

namespace drover::tasks {
namespace {

constexpr std::uint64_t kDoorbellTag = ~std::uint64_t{0};
constexpr Seconds kUsualPeriod = 0.1;
constexpr Seconds kPeriodWhileEnding = 0.002;

/// Each process takes three, and the usual limit is 1,024.
void allow_many_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 16));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Agent::Agent(Node& node, const ValueFiles& files)
    : node_(node),
      files_(files),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      buffer_(1 << 18),
      orders_(node, Channel::worker, *this),
      news_(node, Channel::coordinator, *this) {
  allow_many_descriptors();
  watch(EPOLL_CTL_ADD, doorbell_.number(), kDoorbellTag);
}

void Agent::handle(Message message) {
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(message));
  if (inbox_.size() == 1) eventfd_write(doorbell_.number(), 1);
}

void Agent::watch(int operation, int descriptor, std::uint64_t tag, bool for_room) const {
  epoll_event event{.events = for_room ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.u64 = tag}};
  if (epoll_ctl(epoll_.number(), operation, descriptor, &event) != 0)
    throw Error("cannot watch a process: " + system_message(errno));
}

void Agent::obey(const Message& order) {
  using Copy = wire::Copy<Channel::worker>;
  if (order.is<wire::Input>()) {
    const auto found = processes_.find(order.as<wire::Input>().process);
    if (found == processes_.end() || found->second.closed) return;
    const std::span<const char> bytes = order.payload.as<char>();
    found->second.unsent.append(bytes.begin(), bytes.end());
    write_to(found->first, found->second);
  } else if (order.is<wire::Start>()) {
    start(order.as<wire::Start>().process, order.payload.text());
  } else if (order.is<wire::Stop>()) {
    const auto [number, grace] = order.as<wire::Stop>();
    if (processes_.contains(number)) stop(processes_.at(number), grace);
  } else if (order.is<wire::Discard>()) {
    files_.discard(order.as<wire::Discard>().extent);
  } else {  // It came this way so as to follow any Discard of the same room.
    const auto [object, host, source, from, to] = order.as<Copy>();
    node_.send(node_.rank(), wire::Copy<Channel::window>{object, host, source, from, to});
  }
}

void Agent::start(ProcessNumber number, const std::string& description) {
  const auto asked = nlohmann::json::parse(description);
  Child::Options options{.command = asked.at("command"),
                         .variables = asked.at("variables"),
                         .keeps_output = number == kScript};
  options.variables["DROVER_TASKS"] = std::to_string(kFramesVersion);
  options.variables["PYTHONUNBUFFERED"] = "1";  // So that a kill loses nothing that was printed.
  auto child = std::make_unique<Child>(std::move(options));
  try {
    for (const Descriptor& file : files_.files()) child->write(std::array{'\0'}, file.number());
  } catch (const ChildEnded&) {  // NOLINT(bugprone-empty-catch): `reap` reports that.
  }
  watch(EPOLL_CTL_ADD, child->socket(), number);
  processes_[number].child = std::move(child);
}

void Agent::stop(Process& process, Seconds grace) {
  shutdown(process.child->socket(), SHUT_WR);
  process.kill_at = std::min(process.kill_at, node_.clock().now() + grace);
  if (grace == 0) process.child->signal(SIGKILL);
}

void Agent::write_to(ProcessNumber number, Process& process) {
  const std::string_view rest = std::string_view(process.unsent).substr(process.sent);
  const ssize_t sent =
      send(process.child->socket(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  process.sent += sent >= 0 ? sent : errno == EAGAIN || errno == EINTR ? 0 : rest.size();
  if (2 * process.sent >= process.unsent.size())
    process.unsent.erase(0, std::exchange(process.sent, 0));
  const bool awaits_room = !process.unsent.empty();
  if (std::exchange(process.awaits_room, awaits_room) != awaits_room)
    watch(EPOLL_CTL_MOD, process.child->socket(), number, awaits_room);
}

/// Returns whether there was anything.
bool Agent::read_from(ProcessNumber number, Process& process, const Receiver& receive) {
  if (process.closed) return false;
  const ssize_t count = recv(process.child->socket(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
  if (count > 0) {
    receive(Message::of(wire::Output{number},
                        node_.transport().copy_of(std::span(buffer_).first(count))));
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    watch(EPOLL_CTL_DEL, process.child->socket(), number);
    process.closed = true;
    next_reaping_ = 0;
    if (number != kScript)
      stop(process, kTimeToTidyUp);  // The script may have no more use for tasks.
  }
  return count > 0;
}

void Agent::poll(const Receiver& receive) {
  constexpr int kMostEvents = 64;
  std::array<epoll_event, kMostEvents> events;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const Seconds left = std::max(0.0, next_reaping_ - node_.clock().now());
  const int count = epoll_wait(epoll_.number(), events.data(), kMostEvents,
                               static_cast<int>(std::ceil(1000 * left)));
  throw_if_stopped(node_.stop_token());
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    if (event.data.u64 == kDoorbellTag) {
      std::unique_lock lock(mutex_);
      eventfd_t rings = 0;
      eventfd_read(doorbell_.number(), &rings);
      std::vector<Message> messages = std::exchange(inbox_, {});
      lock.unlock();
      for (Message& message : messages) receive(std::move(message));
      continue;
    }
    const auto number = static_cast<ProcessNumber>(event.data.u64);
    Process& process = processes_.at(number);
    if ((event.events & EPOLLOUT) != 0) write_to(number, process);
    read_from(number, process, receive);
  }
  if (node_.clock().now() >= next_reaping_) reap(receive);
}

/// A socket's end is not enough to go by, for a process's own children may keep it open.
void Agent::reap(const Receiver& receive) {
  const Seconds now = node_.clock().now();
  next_reaping_ = now + kUsualPeriod;
  for (auto next = processes_.begin(); next != processes_.end();) {
    auto& [number, process] = *next;
    const std::optional<int> status = process.child->await_end(0);
    if (!status) {
      if (now >= process.kill_at) process.child->signal(SIGKILL);
      if (process.closed) next_reaping_ = now + (number == kScript ? 5 : 1) * kPeriodWhileEnding;
      ++next;
      continue;
    }
    while (read_from(number, process, receive)) continue;
    if (!process.closed) watch(EPOLL_CTL_DEL, process.child->socket(), number);
    const wire::Ended ended{number, *status};
    next = processes_.erase(next);
    receive(Message::of(ended));
  }
}

void Agent::stop_all() {
  for (auto& [number, process] : processes_) {
    stop(process, kTimeToTidyUp);
    if (number == kScript) process.child->signal(SIGTERM);
  }
  for (auto& [number, process] : processes_) {
    process.child->await_end(process.kill_at - node_.clock().now());
    process.child->signal(SIGKILL);
  }
  processes_.clear();
}

}  // namespace drover::tasks
