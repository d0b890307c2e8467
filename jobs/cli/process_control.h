// Signals, and the ways in which the process ends. Only program.cpp and commands.cpp use these.
#pragma once

#include <sys/types.h>

#include <string>

#include "drover/core/clock.h"
#include "drover/core/descriptor.h"
#include "drover/core/error.h"
#include "drover/core/immovable.h"
#include "drover/ps/net/transport.h"

namespace drover {

enum ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kBadInput = 2, kStoppedEarly = 75 };

/// How long MPI is given to start or end, which a large job may need whatever --timeout says.
inline constexpr Seconds kLeastToStart = 120;

ExitStatus status_of(const Error& error);
void print(const Error& error);

/// If drover launch asks for a guard, forks, and returns only in the child. Call it before MPI or
/// any thread starts.
void guard_rank();

void catch_signals();
/// Whether one has asked the job to save and stop.
bool signalled();

/// For when the other ranks cannot be asked to leave.
[[noreturn]] void abort_job(const Error& error);

/// For when a rank was lost, after which MPI_Finalize would wait for ever. The rank that speaks for
/// the job goes first, so that the launcher does not end it before it has.
[[noreturn]] void leave_without_mpi(Transport& transport, ExitStatus status, bool speaks);

/// While it lives, ends the process after `patience`. It is for MPI's calls that have no deadline.
class Watchdog : Immovable {
 public:
  explicit Watchdog(Seconds patience);
  ~Watchdog();
};

/// Has `text` printed if this process ends before `cancel`, in whatever way. MPI ends a process
/// that it cannot start without returning or running its exit handlers, so a child waits to do it.
/// Make it before any thread starts.
class MessageOnDeath : Immovable {
 public:
  explicit MessageOnDeath(const std::string& text);
  void cancel();

 private:
  pid_t child_ = -1;
  Descriptor pipe_;
};

}  // namespace drover
