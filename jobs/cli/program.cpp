#include "drover/jobs/cli/program.h"

#include <fmt/format.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "drover/core/mpi.h"
#include "drover/core/text.h"
#include "drover/jobs/cli/agreement.h"
#include "drover/jobs/cli/commands.h"
#include "drover/jobs/cli/manual.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/ps/net/mpi_transport.h"

namespace drover {
namespace {

/// Without the user's own command, which follows -- after `run`, `tasks` or `sweep`.
Arguments own_words(const Arguments& words) {
  const auto sweeps_job = std::ranges::find(words, "--");
  if (words[1] == "launch") return {words.begin(), sweeps_job};
  const auto job =
      words[1] == "sweep" && words.end() - sweeps_job > 1 ? sweeps_job + 1 : words.begin() + 1;
  if (words[1] == "sweep" && job != words.begin() + 1 && !commands().contains(*job))
    return {words.begin(), sweeps_job};
  return {words.begin(),
          *job == "run" || *job == "tasks" ? std::find(job, words.end(), "--") : words.end()};
}

/// Until the flags are agreed. A large job takes long to start, so --timeout can only raise it.
Seconds start_timeout(const Arguments& command) {
  const Arguments words = own_words(command);
  const auto flag = std::ranges::find_if(words, [](const std::string& word) {
    return word == "--timeout" || word.starts_with("--timeout=");
  });
  if (flag == words.end()) return kLeastToStart;
  const std::string text = *flag != "--timeout"     ? flag->substr(flag->find('=') + 1)
                           : flag + 1 < words.end() ? flag[1]
                                                    : "";
  try {
    return Value("timeout", text).duration(kLeastToStart);
  } catch (const InputError&) {
    return kLeastToStart;
  }
}

/// For a mistake that every process finds by itself. The first reports it; the others hold on for
/// a moment, so that the launcher does not end it before it has.
ExitStatus refuse(const Launcher& launcher, const Error& error) {
  if (launcher.task == 0) {
    print(error);
  } else {
    SystemClock().sleep(1);
  }
  return kBadInput;
}

/// `advice` is cancelled once the ranks have reached one another.
ExitStatus launch(const Launcher& launcher, Clock& clock, const Arguments& words,
                  MessageOnDeath& advice) {
  const Command& command = commands().at(words[1]);
  const Arguments arguments(words.begin() + 2, words.end());
  mpi::Communicator world(MPI_COMM_WORLD, start_timeout(words));
  const auto agreed = agree_on_config(world, command.flags(), [&] {
    Settings settings = command.read_settings(arguments);
    if (job_config(command.flags(), settings).tolerate_failures)
      Launcher::require_fault_tolerance();
    return settings;
  });
  const auto* config = std::get_if<JobConfig>(&agreed);
  if (config == nullptr && world.rank() == 0) print(std::get<Error>(agreed));
  world.free();
  if (config == nullptr) return kBadInput;
  const std::unique_ptr<Transport> transport = [&] {
    const Watchdog watchdog(start_timeout(words));
    return make_mpi_transport(MPI_COMM_WORLD, clock, {config->shared_memory, config->timeout});
  }();
  advice.cancel();
  const ExitStatus status = command.run({*transport, clock, *config, launcher, arguments});
  if (!transport->intact()) leave_without_mpi(*transport, status, transport->rank() == 0);
  return status;
}

ExitStatus run_under_mpi(const Launcher& launcher, const Arguments& command) {
  SystemClock clock;
  catch_signals();
  guard_rank();
  MessageOnDeath advice(launcher.tasks > 1 && launcher.task == 0
                            ? fmt::format("drover: {}\n", launcher.advice_on_failure(command))
                            : "");
  launcher.tune_mpi();
  int provided = 0;
  {
    const Watchdog watchdog(start_timeout(command));
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  }
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  ExitStatus status = kFailed;
  try {
    if (provided < MPI_THREAD_FUNNELED)
      throw Error("this MPI allows no threads; build with another");
    status = size == 1 && launcher.tasks > 1 ? refuse(launcher, launcher.refusal(command))
                                             : launch(launcher, clock, command, advice);
  } catch (...) {
    abort_job(to_error(std::current_exception(), "starting the job"));
  }
  advice.cancel();
  const Watchdog watchdog(start_timeout(command));
  MPI_Finalize();
  return status;
}

ExitStatus view(const Command& command, const Arguments& arguments) {
  try {
    Console console(std::cerr, ProgressStyle::none, {});
    if (std::cout << command.view(arguments, console) << std::flush) return kDone;
    throw Error("the result could not be written to standard output");
  } catch (...) {
    const Error error = to_error(std::current_exception(), "reading the run");
    print(error);
    return status_of(error);
  }
}

ExitStatus supervise(const Launcher& launcher, const Command& command, const Arguments& arguments) {
  if (launcher.tasks > 1)
    return refuse(launcher,
                  InputError("launch starts the ranks itself; run it without mpirun or srun"));
  try {
    return static_cast<ExitStatus>(command.supervise(arguments));
  } catch (...) {
    const Error error = to_error(std::current_exception(), "launching");
    print(error);
    return status_of(error);
  }
}

/// What to print instead of running, if the command asks only for that.
std::optional<std::string> information(const Arguments& command, bool on_terminal) {
  const auto given = [&](std::string_view word) { return std::ranges::count(command, word) > 0; };
  if (given("--version")) return version();
  if (command[1] == "--man-page") return man_page();
  if (command[1] == "--completion") return bash_completion();
  if (!given("--help") && !given("-h") && command[1] != "help") return std::nullopt;
  const auto asked = std::ranges::find(command, "--help");
  const std::string topic = command.end() - asked > 1 ? asked[1] : "";
  for (const std::string& name : command) {
    if (commands().contains(name)) return help(name, topic, on_terminal);
  }
  return usage();
}

ExitStatus run(const Arguments& command) {
  const Launcher launcher = Launcher::detect();
  if (command.size() < 2) {
    return refuse(launcher, InputError(fmt::format("a command is required\n\n{}", trim(usage()))));
  }
  // mpirun may give its ranks a terminal, wherever its own output goes.
  const bool on_terminal = launcher.kind == Launcher::Kind::none && isatty(STDOUT_FILENO) != 0;
  if (const std::optional<std::string> text = information(own_words(command), on_terminal)) {
    if (launcher.task == 0) std::cout << *text;
    return kDone;
  }
  if (!commands().contains(command[1])) {
    const std::optional<std::string> meant = nearest(command[1], commands().names());
    return refuse(launcher, InputError(fmt::format("unknown command {}; {}", quote(command[1]),
                                                   meant ? "did you mean " + *meant + "?"
                                                         : "drover --help lists them")));
  }
  if (const Command& meant = commands().at(command[1]); meant.view != nullptr) {
    return launcher.task == 0 ? view(meant, {command.begin() + 2, command.end()}) : kDone;
  }
  if (const Command& meant = commands().at(command[1]); meant.supervise != nullptr)
    return supervise(launcher, meant, {command.begin() + 2, command.end()});
  // Under such a launcher MPI_Init itself would abort, at length and to no purpose.
  if (launcher.tasks > 1 && !launcher.offers_mpi)
    return refuse(launcher, launcher.refusal(command));
  return run_under_mpi(launcher, command);
}

}  // namespace

int run_program(int argc, char** argv) {
  return run({argv, argv + argc});
}

}  // namespace drover
