#pragma once

#include <mpi.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/immovable.h"
#include "drover/core/range.h"
#include "drover/core/shared_memory.h"

/// Thin RAII over MPI. Everything here belongs to the thread that initialised MPI.
///
/// Freeing a communicator is collective, and would hang once a rank is lost. So only
/// an explicit `free` does it, and a destructor leaves the handle to MPI_Finalize or MPI_Abort.
namespace drover::mpi {

/// "Open MPI v4.1.4"
std::string library_version();

/// Throws an Error with MPI's text unless `status` is MPI_SUCCESS.
void check(int status);

/// Sleeps until `request` completes. Past `timeout` it throws a lost-rank Error about `activity`.
void await(MPI_Request request, Seconds timeout, std::string_view activity);

/// With more ranks than cores, Open MPI gives up the core whenever a test finds nothing. That
/// speeds up its blocking calls, but puts a rank that has work to do at the back of the queue.
/// Turns it on or off, and returns what it was; with another MPI, does nothing.
bool set_yield_when_idle(bool yield);

/// A private communicator whose calls return errors. Its collectives sleep, and have a deadline.
class Communicator : Immovable {
 public:
  Communicator(MPI_Comm parent, Seconds timeout);
  /// The ranks of `parent` that share memory with this one.
  static Communicator on_this_host(const Communicator& parent);
  void free();

  MPI_Comm handle() const { return handle_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Rank 0's text.
  std::string broadcast(std::string text) const;
  double sum(double value) const;
  bool all(bool value) const { return sum(value ? 0 : 1) == 0; }

  template <class Plain>
  std::vector<Plain> allgather(const Plain& mine) const {
    std::vector<Plain> everyones(size_);
    allgather(&mine, everyones.data(), sizeof mine);
    return everyones;
  }

 private:
  struct Adopt {};
  Communicator(Adopt, MPI_Comm handle, Seconds timeout);
  void allgather(const void* mine, void* everyones, int bytes) const;

  MPI_Comm handle_;
  Seconds timeout_;
  int rank_ = 0;
  int size_ = 0;
};

/// Memory that every rank of a host maps, in one zeroed, page-aligned part per rank. It is not one
/// of MPI's windows, whose files cannot be handed to a child process.
class SharedWindow : Immovable {
 public:
  /// Collective. If the host's shared memory is too small, `usable` is false on all its ranks.
  SharedWindow(const Communicator& host, std::size_t bytes);

  bool usable() const { return memory_.has_value(); }
  std::span<std::byte> part(int host_rank) const {
    return parts_[host_rank].of(memory_.value().bytes());
  }
  FilePart file_of(int host_rank) const {
    return {memory_.value().file().number(), parts_[host_rank].begin};
  }

 private:
  std::optional<SharedMemory> memory_;
  std::vector<Range> parts_;
};

}  // namespace drover::mpi
