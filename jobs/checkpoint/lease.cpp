// The file is three lines: the holder for people, the holder for ProcessId, and a count of beats.
// Hosts' clocks may differ, so a job times the silence by its own.
#include "drover/jobs/checkpoint/lease.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <sstream>
#include <utility>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/core/files.h"
#include "drover/core/machine.h"
#include "drover/core/process.h"
#include "drover/core/text.h"
#include "drover/jobs/runtime/launch_id.h"

namespace drover {
namespace {

constexpr std::chrono::seconds kBeat(1);
constexpr Seconds kLapse = 15;
constexpr Seconds kTimeToDie = 4;  // The ranks of a launcher that was killed take a moment.

std::string describe_self() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const ProcessId self = ProcessId::own();
  const std::optional<std::string> job = environment("SLURM_JOB_ID");
  const std::optional<std::string> launch = launch_id();
  return fmt::format("process {} on {}{}{}\n{} {} {}\n", self.number, printable(host.data()),
                     job ? ", of Slurm job " + printable(*job) : "",
                     launch ? ", of launch " + printable(*launch) : "", self.realm, self.number,
                     self.started);
}

}  // namespace

Lease::Lease(std::filesystem::path path, const std::stop_token& stop)
    : path_(std::move(path)), holder_(describe_self()) {
  while (!try_to_take()) await_lapse(stop);
  heart_ = std::jthread([this](const std::stop_token& ended) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any nothing;
    for (std::uint64_t beat = 1;
         !nothing.wait_for(lock, ended, kBeat, [&] { return ended.stop_requested(); }); ++beat)
      stamp(beat);
  });
}

Lease::~Lease() {
  heart_ = {};
  if (held()) unlink(path_.c_str());
}

bool Lease::try_to_take() {
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file_.number() < 0 && errno == EEXIST) return false;
  if (file_.number() >= 0 && stamp(0)) return true;
  const std::string cause = system_message(errno);
  if (file_.number() >= 0) unlink(path_.c_str());
  throw InputError(fmt::format("cannot write {}: {}; make room, or choose another --out",
                               printable(path_.string()), cause));
}

/// Through its own descriptor, so that it can never write over a successor's file.
bool Lease::stamp(std::uint64_t beat) const {
  const std::string text = fmt::format("{}{:020}\n", holder_, beat);
  return pwrite(file_.number(), text.data(), text.size(), 0) == std::ssize(text) &&
         fdatasync(file_.number()) == 0;
}

/// Removes the file once its holder has gone.
void Lease::await_lapse(const std::stop_token& stop) const {
  std::string last = read_file(path_).value_or("");
  Seconds last_change = 0;
  std::istringstream lines(last);
  std::string name;
  ProcessId holder;
  const bool visible = std::getline(lines, name) &&
                       lines >> holder.realm >> holder.number >> holder.started &&
                       holder.is_visible();

  SystemClock clock;
  for (std::error_code ignored; exists(symlink_status(path_, ignored)); clock.sleep(0.05)) {
    throw_if_stopped(stop);
    const std::string now = read_file(path_).value_or("");
    if (!now.starts_with(name)) return;  // Another job was quicker.
    const bool changed = std::exchange(last, now) != now;
    if (changed) last_change = clock.now();
    const bool lives = visible ? holder.is_running() : changed;
    if (lives && clock.now() > kTimeToDie) {
      throw InputError(fmt::format(
          "--out {} is in use by {}; end that job, or choose another folder",
          printable(path_.parent_path().string()), printable(now.substr(0, now.find('\n')))));
    }
    if (lives || (!visible && clock.now() - last_change < kLapse)) continue;
    if (unlink(path_.c_str()) != 0 && errno != ENOENT) {
      throw InputError(
          fmt::format("cannot remove {}: {}", printable(path_.string()), system_message(errno)));
    }
    return;
  }
}

bool Lease::held() const {
  return read_file(path_).value_or("").starts_with(holder_);
}

void Lease::verify() const {
  if (!held())
    throw Error(fmt::format("another job has taken over {}, or its files were removed",
                            printable(path_.parent_path().string())));
}

}  // namespace drover
