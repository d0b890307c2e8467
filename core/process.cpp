#include "drover/core/process.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>

#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {
namespace {

/// From /proc/PID/stat, unless the process has ended.
std::optional<std::int64_t> start_of(std::int64_t number) {
  constexpr std::size_t kStartTime = 19;  // Among the fields after the name, which may hold spaces.
  const std::string stat = read_file(fmt::format("/proc/{}/stat", number)).value_or("");
  const std::vector<std::string> fields = split(trim(stat.substr(stat.rfind(')') + 1)), ' ');
  if (fields.size() <= kStartTime || fields[0] == "Z") return std::nullopt;
  return parse_integer(fields[kStartTime]);
}

}  // namespace

ProcessId ProcessId::own() {
  std::error_code failure;
  const std::string numbering =
      std::filesystem::read_symlink("/proc/self/ns/pid", failure).string();
  const std::optional<std::string> boot = read_file("/proc/sys/kernel/random/boot_id");
  const std::optional<std::int64_t> started = start_of(getpid());
  const bool known = !failure && boot && started;
  return {known ? std::hash<std::string>()(*boot + numbering) : 0, getpid(), started.value_or(0)};
}

bool ProcessId::is_visible() const {
  return realm != 0 && realm == own().realm;
}

bool ProcessId::is_running() const {
  return is_visible() && start_of(number) == started;
}

void ProcessId::kill() const {
  if (is_running()) ::kill(static_cast<pid_t>(number), SIGKILL);
}

}  // namespace drover
