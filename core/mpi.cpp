#include "drover/core/mpi.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/core/machine.h"

namespace drover::mpi {
namespace {

constexpr std::string_view kSetUp = "setting up";

MPI_Comm duplicate(MPI_Comm parent, Seconds timeout) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Comm_idup(parent, &copy, &request));
  await(request, timeout, kSetUp);
  return copy;
}

/// Bytes left where windows are kept. A window larger than that is granted, and then kills the
/// first rank to touch its last pages.
double shared_memory_left() {
  std::error_code failure;
  const auto space = std::filesystem::space(
      environment("OMPI_MCA_osc_sm_backing_directory").value_or("/dev/shm"), failure);
  return failure ? 0 : static_cast<double>(space.available);
}

}  // namespace

std::string library_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  check(MPI_Get_library_version(text.data(), &length));
  text.resize(text.find_first_of(std::string_view(",\n\0", 3)));
  std::erase(text, ':');  // MPICH's is "MPICH Version:\t4.0.2".
  std::ranges::replace(text, '\t', ' ');
  return text;
}

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(fmt::format("MPI failed: {}", text.data()), ErrorKind::lost_rank);
}

void await(MPI_Request request, Seconds timeout, std::string_view activity) {
  SystemClock clock;
  while (true) {
    int done = 0;
    check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
    const Seconds waited = clock.now();
    if (waited > timeout) {
      throw Error(fmt::format("a rank did not answer for {:g} s while {}; check the nodes, or "
                              "raise --timeout",
                              timeout, activity),
                  ErrorKind::lost_rank);
    }
    clock.sleep(std::clamp(waited / 8, 20e-6, 2e-3));
  }
}

bool set_yield_when_idle(bool yield) {
  // The documented switch, mpi_yield_when_idle, cannot change after MPI_Init.
  static const auto set =
      reinterpret_cast<bool (*)(bool)>(dlsym(RTLD_DEFAULT, "opal_progress_set_yield_when_idle"));
  return set != nullptr && set(yield);
}

Communicator::Communicator(MPI_Comm parent, Seconds timeout)
    : Communicator(Adopt{}, duplicate(parent, timeout), timeout) {}

Communicator::Communicator(Adopt, MPI_Comm handle, Seconds timeout)
    : handle_(handle), timeout_(timeout) {
  check(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN));
  check(MPI_Comm_rank(handle_, &rank_));
  check(MPI_Comm_size(handle_, &size_));
}

Communicator Communicator::on_this_host(const Communicator& parent) {
  MPI_Comm host = MPI_COMM_NULL;
  check(MPI_Comm_split_type(parent.handle_, MPI_COMM_TYPE_SHARED, parent.rank_, MPI_INFO_NULL,
                            &host));
  return {Adopt{}, host, parent.timeout_};
}

void Communicator::free() {
  check(MPI_Comm_free(&handle_));
}

std::string Communicator::broadcast(std::string text) const {
  MPI_Request request = MPI_REQUEST_NULL;
  int length = static_cast<int>(text.size());
  check(MPI_Ibcast(&length, 1, MPI_INT, 0, handle_, &request));
  await(request, timeout_, kSetUp);
  text.resize(length);
  check(MPI_Ibcast(text.data(), length, MPI_CHAR, 0, handle_, &request));
  await(request, timeout_, kSetUp);
  return text;
}

double Communicator::sum(double value) const {
  MPI_Request request = MPI_REQUEST_NULL;
  double total = 0;
  check(MPI_Iallreduce(&value, &total, 1, MPI_DOUBLE, MPI_SUM, handle_, &request));
  await(request, timeout_, kSetUp);
  return total;
}

void Communicator::allgather(const void* mine, void* everyones, int bytes) const {
  MPI_Request request = MPI_REQUEST_NULL;
  // Open MPI's own nonblocking allgather connects every pair of ranks.
  check(MPI_Igather(mine, bytes, MPI_BYTE, everyones, bytes, MPI_BYTE, 0, handle_, &request));
  await(request, timeout_, kSetUp);
  check(MPI_Ibcast(everyones, bytes * size_, MPI_BYTE, 0, handle_, &request));
  await(request, timeout_, kSetUp);
}

SharedWindow::SharedWindow(const Communicator& host, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t padded = round_up(bytes, page) + page;  // MPI promises no alignment.
  const double wanted = host.sum(static_cast<double>(padded));
  // MPI's own queues live there too, and grow: leave them room.
  const double reserve = host.size() * double{4 << 20};
  if (!host.all(wanted + reserve <= shared_memory_left())) return;

  void* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  const int status = MPI_Win_allocate_shared(static_cast<MPI_Aint>(padded), 1, MPI_INFO_NULL,
                                             host.handle(), &base, &window);
  if (!host.all(status == MPI_SUCCESS)) return;
  handle_ = window;
  for (int rank = 0; rank < host.size(); ++rank) {
    MPI_Aint size = 0;
    int unit = 0;
    check(MPI_Win_shared_query(handle_, rank, &size, &unit, &base));
    const auto address = reinterpret_cast<std::uintptr_t>(base);
    parts_.emplace_back(static_cast<std::byte*>(base) + (round_up(address, page) - address),
                        static_cast<std::size_t>(size) - page);
  }
  // The owner touches its pages first, which places them on its NUMA node.
  std::ranges::fill(parts_[host.rank()], std::byte{0});
  host.all(true);
}

void SharedWindow::free() {
  if (usable()) check(MPI_Win_free(&handle_));
}

}  // namespace drover::mpi
