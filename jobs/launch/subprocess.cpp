#include "drover/jobs/launch/subprocess.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <iterator>
#include <set>
#include <sstream>

#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {
namespace {

std::set<pid_t> children() {
  std::istringstream list(read_file("/proc/thread-self/children").value_or(""));
  return {std::istream_iterator<pid_t>(list), {}};
}

/// Those that a batch script started before it became this program, such as a `tee` for its log.
const std::set<pid_t>& inherited_children() {
  static const std::set<pid_t> first = children();
  return first;
}

}  // namespace

Subprocess::Subprocess(const std::vector<std::string>& command, Output output)
    : output_(output == Output::shown ? -1 : memfd_create("output", MFD_CLOEXEC)), pid_(fork()) {
  if (pid_ < 0) throw Error("cannot start a process: " + system_message(errno));
  if (pid_ > 0) return;

  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (output != Output::shown) dup2(output_.number(), STDOUT_FILENO);
  if (output == Output::all_held) dup2(output_.number(), STDERR_FILENO);
  std::vector<std::string> words = command;
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv[0], argv.data());
  fmt::print(stderr, "drover: error: cannot run {}: {}\n", quote(words[0]), system_message(errno));
  std::_Exit(2);
}

Subprocess::~Subprocess() {
  constexpr Seconds kTimeToEnd = 2;
  signal(SIGTERM);
  if (wait(kTimeToEnd)) return;
  signal(SIGKILL);
  wait(kTimeToEnd);
}

std::optional<int> Subprocess::wait(Seconds patience) {
  for (SystemClock clock; !status_; clock.sleep(0.005)) {
    if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_)
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (status_ || clock.now() >= patience) break;
  }
  return status_;
}

void Subprocess::signal(int number) const {
  if (!status_) kill(pid_, number);
}

std::string Subprocess::held_output() const {
  return read_file(fmt::format("/proc/self/fd/{}", output_.number())).value_or("");
}

void Subprocess::adopt_orphans() {
  inherited_children();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void Subprocess::kill_orphans() {
  constexpr Seconds kTimeToDie = 5;  // One that is stuck in the kernel may never.
  for (SystemClock clock; clock.now() < kTimeToDie; clock.sleep(0.002)) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    std::set<pid_t> orphans = children();
    for (const pid_t child : inherited_children()) orphans.erase(child);
    if (orphans.empty()) return;
    for (const pid_t orphan : orphans) kill(orphan, SIGKILL);
  }
}

std::optional<std::string> output_of(const std::vector<std::string>& command,
                                     Subprocess::Output output) {
  constexpr Seconds kPatience = 120;
  Subprocess process(command, output);
  if (process.wait(kPatience) != 0) return std::nullopt;
  return process.held_output();
}

}  // namespace drover
