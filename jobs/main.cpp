// With cli/process_control.cpp, the only code that touches MPI_COMM_WORLD, signals, or how the
// process ends.
#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "drover/core/mpi.h"
#include "drover/core/text.h"
#include "drover/jobs/cli/allocation.h"
#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/cli/doctor_flags.h"
#include "drover/jobs/cli/impala_flags.h"
#include "drover/jobs/cli/launcher.h"
#include "drover/jobs/cli/process_control.h"
#include "drover/jobs/cli/testing_flags.h"
#include "drover/jobs/cli/train_flags.h"
#include "drover/jobs/cli/train_settings.h"
#include "drover/jobs/cli/viewing.h"
#include "drover/jobs/doctor/doctor.h"
#include "drover/jobs/impala/impala.h"
#include "drover/jobs/impala/playback.h"
#include "drover/jobs/testing/evaluate.h"
#include "drover/jobs/testing/predict.h"
#include "drover/jobs/testing/testers.h"
#include "drover/jobs/train.h"
#include "drover/ps/mpi_transport.h"

namespace drover {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::string_view kUsage = R"(Drover trains models on parameter servers, over MPI.

Usage: [mpirun -n RANKS] drover COMMAND [FLAGS]

Commands:
  train    Train a model; `drover train --help` lists the flags
  impala   Train a policy by reinforcement learning
  evaluate Score a checkpoint on rows of data, or play its policy
  predict  Give a checkpoint's answers for rows of data
  inspect  Describe a run or a checkpoint, or export a table of its metrics
  report   Draw one or more runs in an HTML file
  select   Choose the participants to test a model on, from CSV files
  doctor   Check the ranks, their GPUs and their links; run it first on a new cluster

  drover train --data synthetic:classification --model logistic
  mpirun -n 3 drover train --data /usr/share/datasets/fashion-mnist --model mlp:256,128
  mpirun -n 3 drover impala --env cartpole --target-return 475
)";

/// Until the flags are agreed. A large job takes long to start, so --timeout can only raise it.
Seconds start_timeout(const Arguments& words) {
  constexpr Seconds kLeast = 120;
  const auto flag = std::ranges::find_if(words, [](const std::string& word) {
    return word == "--timeout" || word.starts_with("--timeout=");
  });
  if (flag == words.end()) return kLeast;
  const std::string text = *flag != "--timeout"     ? flag->substr(flag->find('=') + 1)
                           : flag + 1 < words.end() ? flag[1]
                                                    : "";
  try {
    return Value("timeout", text).duration(kLeast);
  } catch (const InputError&) {
    return kLeast;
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

/// A job, with what it is to run on.
struct Launch {
  Transport& transport;
  Clock& clock;
  const Config& config;
  const Launcher& launcher;

  Surroundings surroundings(Console& console, Seconds deadline = kNever) const {
    return {console, [this, deadline] { return signalled() || clock.now() > deadline; }, abort_job,
            launcher.unbinding_advice()};
  }

  /// When to stop as if signalled, so as to be done before Slurm ends the job.
  Seconds deadline(Console& console) const {
    constexpr Seconds kUsualMargin = 120;
    try {
      if (transport.rank() != 0) return kNever;
      // The other ranks are already listening for this one.
      const Seconds left = time_left_in_allocation(config.timeout / 4).value_or(kNever);
      return clock.now() + left - config.stop_before.value_or(std::min(kUsualMargin, left / 4));
    } catch (const Error& error) {
      if (!config.max_time)
        console.warn(fmt::format("cannot tell when the allocation ends ({}); give --max-time",
                                 error.what()));
      return kNever;
    }
  }

  ExitStatus report(const Error& error) const {
    const bool speaks = error.kind() == ErrorKind::lost_rank ||
                        (transport.rank() == 0 && error.kind() != ErrorKind::dismissed);
    if (speaks) print(error);
    if (error.kind() == ErrorKind::lost_rank || error.kind() == ErrorKind::dismissed)
      leave_without_mpi(transport, kFailed, speaks);
    return status_of(error);
  }
};

template <auto kJob>
ExitStatus training_command(const Launch& launch) {
  const Outcome outcome = [&] {
    Console console(std::cerr, launch.config.progress, launch.launcher.terminal_width());
    if (launch.config.tolerate_failures && !Launcher::recovers() && launch.transport.rank() == 0) {
      console.warn(
          "without Open MPI 4's mpirun --enable-recovery, the launcher ends the job when a rank "
          "dies, whatever "
          "--tolerate-failures says");
    }
    return kJob(launch.transport, launch.clock, launch.config,
                launch.surroundings(console, launch.deadline(console)));
  }();
  if (outcome.summary) std::cout << outcome.summary->json() << std::endl;
  if (outcome.error) return launch.report(*outcome.error);
  if (!std::cout) {
    print(Error("the summary could not be written to standard output; it is in summary.json"));
    return kFailed;
  }
  return outcome.summary && outcome.summary->status == Status::interrupted ? kStoppedEarly : kDone;
}

ExitStatus doctor_command(const Launch& launch) {
  Console console(std::cout, ProgressStyle::none, {});
  const auto error =
      doctor(launch.transport, launch.clock, launch.config, launch.surroundings(console));
  return error ? launch.report(*error) : kDone;
}

ExitStatus finish_with(const std::string& line) {
  if (line.empty() || std::cout << line << std::endl) return kDone;
  print(Error("the result could not be written to standard output"));
  return kFailed;
}

ExitStatus evaluate_command(const Launch& launch) {
  Console console(std::cerr, ProgressStyle::none, {});
  std::string summary;
  const auto job = launch.config.play.environment.empty() ? evaluate : play_back;
  const auto error =
      job(launch.transport, launch.clock, launch.config, launch.surroundings(console), summary);
  return error ? launch.report(*error) : finish_with(summary);
}

ExitStatus predict_command(const Launch& launch) {
  Console console(std::cerr, ProgressStyle::none, {});
  std::string text;
  const auto error =
      predict(launch.transport, launch.clock, launch.config, launch.surroundings(console), text);
  return error ? launch.report(*error) : finish_with(text);
}

ExitStatus select_command(const Launch& launch) {
  launch.transport.close();  // It is work for one rank.
  if (launch.transport.rank() != 0) return kDone;
  try {
    return finish_with(answer_selection(launch.config.testing, launch.config.seed));
  } catch (const Error& error) {
    return launch.report(error);
  }
}

struct Command {
  std::string_view usage;
  const Flags& (*flags)();
  Settings (*read_settings)(const Arguments& arguments);
  ExitStatus (*run)(const Launch& launch);
  /// In place of those two, for a command that needs no MPI.
  std::string (*view)(const Arguments& arguments, Console& console) = nullptr;
};

const Registry<Command>& commands() {
  static const Registry<Command> registry(
      "command",
      {{"train",
        {"--data PATH [FLAGS]", train_flags, read_train_settings, training_command<train>}},
       {"impala",
        {"--env NAME [FLAGS]", impala_flags, read_impala_settings, training_command<impala>}},
       {"evaluate",
        {"--checkpoint PATH [--data PATH] [FLAGS]", evaluate_flags, read_evaluate_settings,
         evaluate_command}},
       {"predict",
        {"--checkpoint PATH --data PATH [FLAGS]", predict_flags, read_predict_settings,
         predict_command}},
       {"inspect", {"RUN [FLAGS]", inspect_flags, nullptr, nullptr, inspect}},
       {"report", {"RUN... [FLAGS]", report_flags, nullptr, nullptr, report}},
       {"select",
        {"--profiles FILE --tolerance X | --request LIST [FLAGS]", select_flags,
         read_select_settings, select_command}},
       {"doctor",
        {"[FLAGS]", doctor_flags,
         [](const Arguments& given) { return read_command_line(doctor_flags(), given); },
         doctor_command}}});
  return registry;
}

/// Rank 0 reads the flags and the files that they name, and all ranks use what it found.
std::optional<Config> agree_on_config(const Command& command, const Arguments& arguments) {
  mpi::Communicator world(MPI_COMM_WORLD, start_timeout(arguments));
  std::string packed;  // Names and values, each ended by a null, and a last null unless refused.
  if (world.rank() == 0) {
    try {
      for (const auto& [name, text] : command.read_settings(arguments)) {
        packed += fmt::format("{}{}{}{}", name, '\0', text, '\0');
      }
      packed += '\0';
    } catch (...) {
      print(to_error(std::current_exception(), "reading the flags"));
    }
  }
  packed = world.broadcast(packed);
  world.free();
  if (packed.empty()) return std::nullopt;
  Settings settings;
  for (const char* name = packed.c_str(); *name != '\0';) {
    const std::string_view text = name + std::string_view(name).size() + 1;
    settings[name] = text;
    name = text.data() + text.size() + 1;
  }
  return command.flags().configure(settings);
}

ExitStatus launch(const Launcher& launcher, Clock& clock, const Arguments& words) {
  const Command& command = commands().at(words[1]);
  const std::optional<Config> config = agree_on_config(command, {words.begin() + 2, words.end()});
  if (!config) return kBadInput;
  const std::unique_ptr<Transport> transport = [&] {
    const Tripwire tripwire(start_timeout(words));
    return make_mpi_transport(MPI_COMM_WORLD, clock, {config->shared_memory, config->timeout});
  }();
  const ExitStatus status = command.run({*transport, clock, *config, launcher});
  if (!transport->intact()) leave_without_mpi(*transport, status, transport->rank() == 0);
  return status;
}

ExitStatus run_under_mpi(const Launcher& launcher, const Arguments& command) {
  SystemClock clock;
  catch_signals();
  launcher.tune_mpi();
  int provided = 0;
  {
    const Tripwire tripwire(start_timeout(command));
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  }
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  ExitStatus status = kFailed;
  try {
    if (provided < MPI_THREAD_FUNNELED)
      throw Error("this MPI allows no threads; build with another");
    status = size == 1 && launcher.tasks > 1 ? refuse(launcher, launcher.refusal(command))
                                             : launch(launcher, clock, command);
  } catch (...) {
    abort_job(to_error(std::current_exception(), "starting the job"));
  }
  const Tripwire tripwire(start_timeout(command));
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

/// What to print instead of running, if the command asks only for that.
std::optional<std::string> information(const Arguments& command) {
  const auto given = [&](std::string_view word) { return std::ranges::count(command, word) > 0; };
  if (given("--version")) return "drover " DROVER_VERSION "\n";
  if (!given("--help") && !given("-h") && command[1] != "help") return std::nullopt;
  for (const std::string& name : command) {
    if (!commands().contains(name)) continue;
    const Command& meant = commands().at(name);
    return fmt::format("Usage: {}drover {} {}\n{}",
                       meant.view != nullptr ? "" : "[mpirun -n RANKS] ", name, meant.usage,
                       describe_flags(meant.flags()));
  }
  return std::string(kUsage);
}

ExitStatus run(const Arguments& command) {
  const Launcher launcher = Launcher::detect();
  if (command.size() < 2) {
    return refuse(launcher, InputError(fmt::format("a command is required\n\n{}", trim(kUsage))));
  }
  if (const std::optional<std::string> text = information(command)) {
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
  // Under such a launcher MPI_Init itself would abort, at length and to no purpose.
  if (launcher.tasks > 1 && !launcher.offers_mpi)
    return refuse(launcher, launcher.refusal(command));
  return run_under_mpi(launcher, command);
}

}  // namespace
}  // namespace drover

int main(int argc, char** argv) {
  return drover::run({argv, argv + argc});
}
