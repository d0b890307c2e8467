#include "drover/jobs/cli/launcher.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "drover/core/files.h"
#include "drover/core/machine.h"
#include "drover/core/text.h"

namespace drover {
namespace {

std::optional<std::int64_t> number(const char* name) {
  return parse_integer(environment(name).value_or(""));
}

bool any_set(std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [](const char* name) { return environment(name).has_value(); });
}

/// A batch script inherits SLURM_NTASKS too, but it is one process, and belongs to no step.
std::optional<std::int64_t> tasks_in_slurm_step() {
  constexpr std::int64_t kFirstSpecialStep = 0xfffffff0;
  const std::int64_t step = number("SLURM_STEP_ID").value_or(-1);
  if (step >= kFirstSpecialStep) return std::nullopt;
  if (const auto tasks = number("SLURM_STEP_NUM_TASKS")) return tasks;
  return step >= 0 || number("SLURM_PROCID") > 0 ? number("SLURM_NTASKS") : std::nullopt;
}

std::optional<int> width_of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// mpirun gives its ranks pipes, and copies what they write to its own standard error.
std::optional<int> width_behind_mpirun() {
  const std::filesystem::path parent = fmt::format("/proc/{}", getppid());
  const std::string name = read_file(parent / "comm").value_or("");
  if (!name.starts_with("mpirun") && !name.starts_with("mpiexec") && !name.starts_with("orterun") &&
      !name.starts_with("prterun")) {
    return std::nullopt;
  }
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink(parent / "fd/2", ignored).string();
  if (!target.starts_with("/dev/pts/") && !target.starts_with("/dev/tty")) return std::nullopt;
  const int descriptor = open(target.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  const std::optional<int> width = width_of(descriptor);
  close(descriptor);
  return width;
}

}  // namespace

Launcher Launcher::detect() {
  if (const auto size = number("OMPI_COMM_WORLD_SIZE")) {
    return {Kind::open_mpi, *size, number("OMPI_COMM_WORLD_RANK").value_or(0)};
  }
  const std::optional<std::int64_t> pmi_size = number("PMI_SIZE");
  if (const auto size = tasks_in_slurm_step(); size && pmi_size.value_or(*size) == *size) {
    return {Kind::slurm, *size, number("SLURM_PROCID").value_or(0),
            any_set({"PMIX_RANK", "PMI_RANK", "PMI_FD", "PMI_CONTROL_PORT", "PALS_RANKID"})};
  }
  if (pmi_size) return {Kind::other, *pmi_size, number("PMI_RANK").value_or(0)};
  return {any_set({"PMIX_RANK", "PMI_RANK", "PALS_RANKID"}) ? Kind::other : Kind::none};
}

std::string Launcher::unbinding_advice() const {
  switch (kind) {
    case Kind::none:
      return {};
    case Kind::slurm:
      return "give srun --cpus-per-task=N, or --cpu-bind=none";
    default:
      return "give mpirun --bind-to none";
  }
}

InputError Launcher::refusal(const std::vector<std::string>& command) const {
  std::string line;
  for (const std::string& word : command) line.append(" ").append(shell_word(word));
  const std::string srun =
      kind == Kind::slurm ? fmt::format("\n  srun --mpi=pmix -n {}{}", tasks, line) : "";
  return InputError(fmt::format(
      "the launcher started {0} separate one-rank copies, which would each train alone, because it "
      "does not speak to the MPI that Drover was built with. Launch with:{1}\n  mpirun -n {0}{2}",
      tasks, srun, line));
}

bool Launcher::recovers() {
  return any_set({"OMPI_MCA_orte_enable_recovery"});
}

void Launcher::tune_mpi() const {
  const auto suggest = [](const char* name, const char* value) {
    setenv(name, value, 0);  // NOLINT(concurrency-mt-unsafe)
  };
  // Windows here are only shared memory, and UCX prints errors on a node that it cannot serve.
  suggest("OMPI_MCA_osc", "^ucx");
  if (kind != Kind::none) return;
  // One process needs no daemon and no network, which take longer to start than a small job runs.
  suggest("OMPI_MCA_ess_singleton_isolated", "1");
  suggest("OMPI_MCA_pml", "ob1");
  suggest("OMPI_MCA_btl", "self");
}

std::optional<int> Launcher::terminal_width() const {
  if (environment("TERM") == "dumb") return std::nullopt;
  return kind == Kind::open_mpi ? width_behind_mpirun() : width_of(STDERR_FILENO);
}

}  // namespace drover
