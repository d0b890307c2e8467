#include "drover/jobs/cli/process_control.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <mpi.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string_view>
#include <utility>

#include "drover/jobs/cli/launcher.h"
#include "drover/jobs/runtime/launch_id.h"

namespace drover {
namespace {

std::atomic<bool> stop_signalled = false;

std::atomic<pid_t> guarded_rank = -1;  // In a guard. It is 0 in its rank.
constexpr int kAborted = 70;           // From a rank to its guard.

void pause_for_the_speaker() {
  SystemClock().sleep(1);
}

bool has_unread_bytes(int descriptor) {
  struct stat status {};
  int bytes = 0;
  return fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode) &&
         ioctl(descriptor, FIONREAD, &bytes) == 0 && bytes > 0;
}

/// MPICH's launcher ends at an abort, and may drop what it has not yet read: the error itself.
void drain_output() {
  constexpr Seconds kPatience = 3;
  for (SystemClock clock; clock.now() < kPatience; clock.sleep(0.002)) {
    if (!has_unread_bytes(STDOUT_FILENO) && !has_unread_bytes(STDERR_FILENO)) return;
  }
}

/// Under a guard, it is drover launch that ends the other ranks.
void abort_all_ranks() {
  if (guarded_rank == 0) std::_Exit(kAborted);
  drain_output();
  const Watchdog watchdog(10);
  MPI_Abort(MPI_COMM_WORLD, kFailed);
}

[[noreturn]] void exit_without_mpi(ExitStatus status) {
  std::_Exit(guarded_rank == 0 && status == kFailed ? kAborted : status);
}

}  // namespace

ExitStatus status_of(const Error& error) {
  if (error.kind() == ErrorKind::interrupted) return kStoppedEarly;
  return error.kind() == ErrorKind::bad_input ? kBadInput : kFailed;
}

void print(const Error& error) {
  std::cerr << fmt::format("drover: error: {}\n", error.what()) << std::flush;
}

void guard_rank() {
  const std::optional<std::string> loss_file = environment(kLossFileVariable);
  if (!loss_file) return;
  unsetenv(kLossFileVariable);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  guarded_rank = fork();
  if (guarded_rank == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (guarded_rank <= 0) return;

  prctl(PR_SET_NAME, "drover-guard");
  struct sigaction forward {};
  forward.sa_handler = [](int) {
    if (guarded_rank > 0) kill(guarded_rank, SIGUSR1);
  };
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaction(number, &forward, nullptr);
  int status = 0;
  while (waitpid(guarded_rank, &status, 0) < 0 && errno == EINTR) continue;
  guarded_rank = -1;
  if (WIFEXITED(status) && WEXITSTATUS(status) != kAborted) std::_Exit(WEXITSTATUS(status));
  if (Descriptor(open(loss_file->c_str(), O_WRONLY | O_CREAT, 0666)).number() >= 0)
    SystemClock().sleep(kSecondsToSaveTrials);
  std::_Exit(kFailed);
}

void catch_signals() {
  struct sigaction action {};
  action.sa_handler = [](int) { stop_signalled = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGUSR1, &action, nullptr);
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);  // A second Ctrl-C ends it.
  sigaction(SIGINT, &action, nullptr);
  // A closed log or a file-size limit is a failed write, not a reason to die unsaved.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

bool signalled() {
  return stop_signalled;
}

void abort_job(const Error& error) {
  if (error.kind() == ErrorKind::dismissed) {
    pause_for_the_speaker();
  } else {
    print(error);
    abort_all_ranks();
  }
  exit_without_mpi(kFailed);
}

void leave_without_mpi(Transport& transport, ExitStatus status, bool speaks) {
  if (!speaks) pause_for_the_speaker();
  // An abort ends them anyway, and then its status is the one that the launcher passes on.
  if (status != kFailed || Launcher::recovers()) transport.end_abandoned();
  if (speaks && status == kFailed) abort_all_ranks();
  exit_without_mpi(status);
}

Watchdog::Watchdog(Seconds patience) {
  std::signal(SIGALRM, [](int) {
    constexpr std::string_view kText =
        "drover: error: MPI is stuck in starting or ending, so a rank may be frozen; check the "
        "nodes, or raise --timeout\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kText.data(), kText.size());
    std::_Exit(kFailed);
  });
  alarm(static_cast<unsigned>(std::ceil(std::min(patience, 1e9))));
}

Watchdog::~Watchdog() {
  alarm(0);
}

MessageOnDeath::MessageOnDeath(const std::string& text) {
  std::array<int, 2> ends{};
  if (text.empty() || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Descriptor watched(ends[0]);
  pipe_ = Descriptor(ends[1]);
  child_ = fork();
  if (child_ != 0) return;
  pipe_ = Descriptor();
  // When another rank fails first, MPICH's launcher kills this process group outright.
  if (Launcher::detect().kind == Launcher::Kind::other) setpgid(0, 0);
  // Open MPI's sends it SIGTERM, and soon stops listening. So that ends the wait too.
  struct sigaction interrupt {};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGTERM, &interrupt, nullptr);
  char nothing = 0;
  if (read(watched.number(), &nothing, 1) <= 0) std::cerr << text << std::flush;
  std::_Exit(0);
}

void MessageOnDeath::cancel() {
  if (child_ <= 0) return;
  kill(child_, SIGKILL);
  waitpid(std::exchange(child_, -1), nullptr, 0);
  pipe_ = Descriptor();
}

}  // namespace drover
