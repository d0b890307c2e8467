#include "drover/core/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "drover/core/error.h"
#include "drover/core/machine.h"
#include "drover/core/text.h"

namespace drover {
namespace {

constexpr int kSocket = 3;
constexpr int kMemory = 4;
constexpr int kLifeline = 5;
constexpr int kErrors = 6;

int checked(int result, std::string_view what) {
  if (result < 0) throw Error(fmt::format("cannot {}: {}", what, system_message(errno)));
  return result;
}

/// A copy that the child's own numbers cannot collide with.
Descriptor lifted(const Descriptor& descriptor) {
  return Descriptor(
      checked(fcntl(descriptor.number(), F_DUPFD_CLOEXEC, kErrors + 1), "open a file"));
}

/// With the launcher's variables, a child that loads MPI would try to join this job.
std::vector<std::string> child_environment(const std::map<std::string, std::string>& added) {
  std::vector<std::string> kept;
  kept.reserve(added.size());
  for (const auto& [name, value] : added) kept.push_back(fmt::format("{}={}", name, value));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (added.contains({*entry, std::strcspn(*entry, "=")})) continue;
    const auto named = [&](std::string_view prefix) {
      return std::string_view(*entry).starts_with(prefix);
    };
    if (std::ranges::none_of(std::array{"OMPI_", "PMIX_", "PMI_", "OPAL_", "ORTE_", "PRTE_"},
                             named))
      kept.emplace_back(*entry);
  }
  if (!environment("OMP_NUM_THREADS") && !added.contains("OMP_NUM_THREADS"))
    kept.emplace_back("OMP_NUM_THREADS=1");
  return kept;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// Not fork, which some of MPI's network drivers do not survive.
pid_t spawn(const Child::Options& options, const std::array<Descriptor, 3>& inherited) {
  std::vector<std::string> command = options.command;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!options.keeps_output) posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, kErrors);
  for (const int number : {kSocket, kMemory, kLifeline}) {
    posix_spawn_file_actions_adddup2(&files, inherited.at(number - kSocket).number(), number);
  }

  if (options.holds_errors) posix_spawn_file_actions_adddup2(&files, kMemory, STDERR_FILENO);
  // In a process group of its own, it misses the signals that ask this job to save and stop.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t pid = 0;
  std::vector<std::string> variables = child_environment(options.variables);
  const int failure = posix_spawnp(&pid, command.front().c_str(), &files, &attributes,
                                   pointers_to(command).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0) {
    throw InputError(
        fmt::format("cannot start {}: {}", printable(command.front()), system_message(failure)));
  }
  return pid;
}

}  // namespace

ChildEnded::ChildEnded(const std::string& title, int status)
    : Error(
          status >= 0
              ? fmt::format("{} exited with status {}", title, status)
              : fmt::format("{} was killed by signal {} ({})", title, -status,
                            strsignal(-status))),  // NOLINT(concurrency-mt-unsafe): it is in glibc.
      status_(status) {}

Child::Child(Options options) : options_(std::move(options)), memory_(SharedMemory::make_file()) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  socket_ = Descriptor(ends[0]);
  const Descriptor far_socket(ends[1]);
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor far_lifeline(ends[0]);
  lifeline_ = Descriptor(ends[1]);

  pid_ = spawn(options_, {lifted(far_socket), lifted(memory_), lifted(far_lifeline)});

  // When our end of the pipe closes, the kernel kills the child's group, whatever that is doing.
  fcntl(far_lifeline.number(), F_SETOWN, -pid_);
  fcntl(far_lifeline.number(), F_SETSIG, SIGKILL);
  fcntl(far_lifeline.number(), F_SETFL, O_ASYNC);
}

Child::~Child() {
  constexpr Seconds kTimeToTidyUp = 2;
  socket_ = Descriptor();
  await_end(kTimeToTidyUp);
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::signal(int number) const {
  kill(-pid_, number);  // It has not been reaped, so the number is still its own.
}

std::span<std::byte> Child::share(std::size_t bytes) {
  return shared_.emplace(std::move(memory_), bytes).bytes();
}

std::string Child::held_errors() const {
  constexpr off_t kMostBytes = 8192;
  const off_t end = lseek(memory_.number(), 0, SEEK_END);
  std::string text(std::clamp<off_t>(end, 0, kMostBytes), '\0');
  text.resize(std::max<ssize_t>(
      0, pread(memory_.number(), text.data(), text.size(), end - std::ssize(text))));
  return text;
}

void Child::write(std::span<const char> bytes, int descriptor) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  while (!bytes.empty()) {
    iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    if (descriptor >= 0) {
      message.msg_control = control.data();
      message.msg_controllen = control.size();
      auto* header = reinterpret_cast<cmsghdr*>(control.data());
      header->cmsg_len = CMSG_LEN(sizeof descriptor);
      header->cmsg_level = SOL_SOCKET;
      header->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    }
    const ssize_t sent = sendmsg(socket_.number(), &message, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) report_end();
    if (sent > 0) descriptor = -1;
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
}

void Child::read(std::span<char> bytes) {
  constexpr int kMillisecondsBetweenLooks = 100;
  const Seconds deadline = clock_.now() + options_.patience;
  while (!bytes.empty()) {
    pollfd wanted{socket_.number(), POLLIN, 0};
    if (poll(&wanted, 1, kMillisecondsBetweenLooks) > 0) {
      const ssize_t received = recv(socket_.number(), bytes.data(), bytes.size(), 0);
      if (received <= 0) report_end();
      bytes = bytes.subspan(received);
      continue;
    }
    throw_if_stopped(options_.stop);
    if (options_.while_waiting) options_.while_waiting();
    if (await_end(0)) report_end();  // A child of its own may be keeping the socket open.
    if (clock_.now() > deadline) {
      throw Error(
          fmt::format("{} has not answered for {:g} s; if it needs longer, raise --stall-timeout",
                      options_.title, options_.patience));
    }
  }
}

std::optional<int> Child::await_end(Seconds patience) {
  for (const Seconds deadline = clock_.now() + patience;; clock_.sleep(0.002)) {
    siginfo_t info{};
    waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid != 0) return info.si_code == CLD_EXITED ? info.si_status : -info.si_status;
    if (clock_.now() >= deadline) return std::nullopt;
  }
}

void Child::report_end() {
  const std::optional<int> status = await_end(5);
  if (!status) throw Error(fmt::format("{} closed its connection", options_.title));
  throw ChildEnded(options_.title, *status);
}

}  // namespace drover
