#include "drover/core/mpi.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <utility>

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

/// Where windows are kept: beside Open MPI's own, if those were moved.
std::filesystem::path shared_memory_folder() {
  return environment("OMPI_MCA_osc_sm_backing_directory").value_or("/dev/shm");
}

/// A window larger than this is granted, and then kills the first rank to touch its last pages.
double shared_memory_left() {
  std::error_code failure;
  const auto space = std::filesystem::space(shared_memory_folder(), failure);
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
  std::size_t total = 0;
  for (const std::size_t size : host.allgather(round_up(bytes + 1, page))) {
    parts_.push_back({total, total + size});
    total += size;
  }
  // MPI's own queues live there too, and grow: leave them room.
  const double reserve = host.size() * double{4 << 20};
  if (!host.all(static_cast<double>(total) + reserve <= shared_memory_left())) return;

  // The file has a name only until all have opened it, and is empty until then.
  std::string path = shared_memory_folder() / "drover-XXXXXX";
  Descriptor file(host.rank() == 0 ? mkostemp(path.data(), O_CLOEXEC) : -1);
  path = host.broadcast(path);
  if (host.rank() != 0) file = Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
  const bool opened = host.all(file.number() >= 0);
  if (host.rank() == 0) unlink(path.c_str());
  if (!opened) return;

  try {
    memory_.emplace(std::move(file), total);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): messages will do instead.
  }
  if (!host.all(usable())) {
    memory_.reset();
    return;
  }
  // The owner touches its pages first, which places them on its NUMA node.
  std::ranges::fill(part(host.rank()), std::byte{0});
  host.all(true);
}

}  // namespace drover::mpi
