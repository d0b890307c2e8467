#include "drover/jobs/cli/launcher.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <mpi.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "drover/core/descriptor.h"
#include "drover/core/files.h"
#include "drover/core/machine.h"
#include "drover/core/mpi.h"
#include "drover/core/text.h"

namespace drover {
namespace {

#ifdef OPEN_MPI
constexpr int kOpenMpi = OMPI_MAJOR_VERSION;
#else
constexpr int kOpenMpi = 0;  // MPICH, or one derived from it.
#endif

/// The variables that choose how ranks reach one another. `mpirun --mca` sets the first ones.
constexpr std::array kTransportSettings{"OMPI_MCA_pml",
                                        "OMPI_MCA_btl",
                                        "OMPI_MCA_mtl",
                                        "OMPI_MCA_btl_tcp_if_include",
                                        "OMPI_MCA_btl_tcp_if_exclude",
                                        "UCX_TLS",
                                        "UCX_NET_DEVICES",
                                        "FI_PROVIDER",
                                        "I_MPI_FABRICS"};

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

/// Whether this is a command typed into `srun --pty bash`. It inherits the shell's place in the
/// step, and is told from a task by the process group that a shell with job control gives each
/// command.
bool in_interactive_shell() {
  return any_set({"SLURM_PTY_PORT"}) && getpgrp() != getsid(0) &&
         Descriptor(open("/dev/tty", O_RDONLY | O_CLOEXEC)).number() >= 0;
}

/// With these set, MPI takes a lone process for a task of the step, and looks for the others.
void forget_slurm_step() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("SLURM_STEP") || text.starts_with("PMI_") ||
        (text.starts_with("PMIX_") && !text.starts_with("PMIX_MCA_")))
      names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
}

/// The ways to launch `command` that suit this build's MPI, a line each.
std::string launch_lines(const Launcher& launcher, std::string_view prefix,
                         const std::vector<std::string>& command) {
  std::string rest = fmt::format("-n {}", launcher.tasks);
  for (const std::string& word : command) rest.append(" ").append(shell_word(word));
  const std::string srun =
      launcher.kind == Launcher::Kind::slurm
          ? fmt::format("\n  {}srun --mpi={} {}", prefix, kOpenMpi > 0 ? "pmix" : "pmi2", rest)
          : "";
  return fmt::format("{}\n  {}{} {}", srun, prefix, DROVER_MPIRUN, rest);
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
  if (in_interactive_shell()) return {};
  const std::optional<std::int64_t> pmi_size = number("PMI_SIZE");
  if (const auto size = tasks_in_slurm_step(); size && pmi_size.value_or(*size) == *size) {
    const bool offers_mpi =
        any_set({"PMIX_RANK", "PMI_RANK", "PMI_FD", "PMI_CONTROL_PORT", "PALS_RANKID"});
    // One task needs no plugin, and Open MPI aborts under any but its own.
    if (*size == 1 && !(kOpenMpi > 0 ? any_set({"PMIX_RANK"}) : offers_mpi)) return {};
    return {Kind::slurm, *size, number("SLURM_PROCID").value_or(0), offers_mpi};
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
  return InputError(fmt::format(
      "the launcher started {} separate one-rank copies, which would each train alone, because it "
      "does not speak to the MPI that Drover was built with, {}. Launch with:{}",
      tasks, mpi::library_version(), launch_lines(*this, "", command)));
}

std::string Launcher::advice_on_failure(const std::vector<std::string>& command) const {
  std::string settings;
  std::string prefix;
  for (const char* name : kTransportSettings) {
    const std::optional<std::string> value = environment(name);
    if (!value) continue;
    settings += fmt::format(" {}={}", name, shell_word(*value));
    prefix += fmt::format("-u {} ", name);
  }
  if (kOpenMpi > 0) prefix += "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp ";
  return fmt::format(
      "{} could not start the job, or could not connect its ranks.{} To launch it with {}, use:{}\n"
      "For a batch script, export those variables. If it still fails on several hosts, name the "
      "network between them, as in {}=eth0.",
      mpi::library_version(), settings.empty() ? "" : " It was given" + settings + ".",
      kOpenMpi > 0 ? "only shared memory and TCP" : "MPI's own choice of transport",
      launch_lines(*this, prefix.empty() ? "" : "env " + prefix, command),
      kOpenMpi > 0 ? "OMPI_MCA_btl_tcp_if_include" : "UCX_NET_DEVICES");
}

bool Launcher::recovers() {
  return any_set({"OMPI_MCA_orte_enable_recovery"});
}

void Launcher::require_fault_tolerance() {
  if (kOpenMpi != 4) {
    throw InputError(fmt::format(
        "--tolerate-failures needs Open MPI 4, for {} ends every rank when one dies. Leave it out; "
        "the batch scripts then resume from the last checkpoint",
        mpi::library_version()));
  }
  if (const std::string pml = environment("OMPI_MCA_pml").value_or("ob1");
      recovers() && pml != "ob1") {
    throw InputError(fmt::format(
        "--tolerate-failures needs Open MPI's ob1 layer, and this job was given pml {}; under UCX "
        "or a fabric's own layer, a rank's death aborts the others. Launch with --mca pml ob1",
        quote(pml)));
  }
}

void Launcher::tune_mpi() const {
  const auto suggest = [](const char* name, const char* value) {
    setenv(name, value, 0);  // NOLINT(concurrency-mt-unsafe)
  };
  // Windows here are only shared memory, and UCX prints errors on a node that it cannot serve.
  suggest("OMPI_MCA_osc", "^ucx");
  // Collectives here only set the job up. These run on trees; the tuned ones connect each rank to
  // log(ranks) others. Above 75, Open MPI 5 would choose them for MPI_COMM_SELF too, and crash.
  suggest("OMPI_MCA_coll_basic_priority", "40");
  if (recovers()) {  // UCX, the default on InfiniBand, aborts a rank whose peer has died.
    suggest("OMPI_MCA_pml", "ob1");
    suggest("OMPI_MCA_btl", "^uct,ofi");
  }
  if (kind != Kind::none) return;
  forget_slurm_step();
  // One process needs no daemon and no network, which take longer to start than a small job runs.
  suggest("OMPI_MCA_ess_singleton_isolated", "1");
  suggest("OMPI_MCA_pml", "ob1");
  suggest("OMPI_MCA_btl", "self");
  suggest("UCX_TLS", "self");
}

std::optional<int> Launcher::terminal_width() const {
  if (environment("TERM") == "dumb") return std::nullopt;
  return kind == Kind::open_mpi ? width_behind_mpirun() : width_of(STDERR_FILENO);
}

}  // namespace drover
