#include "drover/jobs/cli/commands.h"

#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <iostream>

#include "drover/core/mpi.h"
#include "drover/jobs/cli/agreement.h"
#include "drover/jobs/cli/allocation.h"
#include "drover/jobs/doctor/doctor.h"
#include "drover/jobs/doctor/doctor_flags.h"
#include "drover/jobs/inference/evaluate.h"
#include "drover/jobs/inference/inference_flags.h"
#include "drover/jobs/inference/playback.h"
#include "drover/jobs/inference/predict.h"
#include "drover/jobs/inference/testers.h"
#include "drover/jobs/launch/launch.h"
#include "drover/jobs/launch/launch_flags.h"
#include "drover/jobs/report/pack.h"
#include "drover/jobs/report/viewing.h"
#include "drover/jobs/rl/rl.h"
#include "drover/jobs/run/run.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/sweep/sweep.h"
#include "drover/jobs/sweep/sweep_flags.h"
#include "drover/jobs/tasks/tasks.h"
#include "drover/jobs/train/train.h"
#include "drover/ps/net/mpi_transport.h"

namespace drover {
namespace {

JobContext context_of(const Launch& launch, Console& console, Seconds deadline = kNever) {
  return {console,
          [&clock = launch.clock, deadline] { return signalled() || clock.now() > deadline; },
          abort_job, launch.launcher.unbinding_advice()};
}

/// When to stop as if signalled, so as to be done before Slurm ends the job.
Seconds deadline_of(const Launch& launch, Console& console) {
  const JobConfig& config = launch.config;
  constexpr Seconds kUsualMargin = 120;
  try {
    if (launch.transport.rank() != 0) return kNever;
    // The other ranks are already listening for this one.
    const Seconds left = time_left_in_allocation(config.timeout / 4).value_or(kNever);
    return launch.clock.now() + left -
           config.stop_before.value_or(std::min(kUsualMargin, left / 4));
  } catch (const Error& error) {
    if (!config.max_time)
      console.warn(
          fmt::format("cannot tell when the allocation ends ({}); give --max-time", error.what()));
    return kNever;
  }
}

ExitStatus give_up(const Launch& launch, const Error& error) {
  const bool speaks = error.kind() == ErrorKind::lost_rank ||
                      (launch.transport.rank() == 0 && error.kind() != ErrorKind::dismissed);
  if (speaks) print(error);
  if (error.kind() == ErrorKind::lost_rank || error.kind() == ErrorKind::dismissed)
    leave_without_mpi(launch.transport, kFailed, speaks);
  return status_of(error);
}

ExitStatus training_command(const JobKind& job, const Launch& launch) {
  const Outcome outcome = [&] {
    Console console(std::cerr, launch.config.progress, launch.launcher.terminal_width());
    if (launch.config.tolerate_failures && !Launcher::recovers() && launch.transport.rank() == 0) {
      console.warn(
          "without mpirun --enable-recovery, the launcher ends the job when a rank dies, whatever "
          "--tolerate-failures says");
    }
    return job.run(launch.transport, launch.clock, launch.config.settings,
                   context_of(launch, console, deadline_of(launch, console)));
  }();
  if (outcome.summary) std::cout << outcome.summary->json() << std::endl;
  if (outcome.error) return give_up(launch, *outcome.error);
  if (!std::cout) {
    print(Error("the summary could not be written to standard output; it is in summary.json"));
    return kFailed;
  }
  return outcome.summary && outcome.summary->status == Status::interrupted ? kStoppedEarly : kDone;
}

ExitStatus doctor_command(const Launch& launch) {
  Console console(std::cout, ProgressStyle::none, {});
  const auto error =
      doctor(launch.transport, launch.clock, launch.config, context_of(launch, console));
  return error ? give_up(launch, *error) : kDone;
}

ExitStatus finish_with(const std::string& line) {
  if (line.empty() || std::cout << line << std::endl) return kDone;
  print(Error("the result could not be written to standard output"));
  return kFailed;
}

ExitStatus evaluate_command(const Launch& launch) {
  Console console(std::cerr, ProgressStyle::none, {});
  std::string summary;
  const EvaluateConfig config = evaluate_flags().configure(launch.config.settings);
  const auto job = config.env.name.empty() ? evaluate : play_back;
  const auto error =
      job(launch.transport, launch.clock, config, context_of(launch, console), summary);
  return error ? give_up(launch, *error) : finish_with(summary);
}

ExitStatus predict_command(const Launch& launch) {
  Console console(std::cerr, ProgressStyle::none, {});
  std::string text;
  const auto error =
      predict(launch.transport, launch.clock, predict_flags().configure(launch.config.settings),
              context_of(launch, console), text);
  return error ? give_up(launch, *error) : finish_with(text);
}

ExitStatus select_command(const Launch& launch) {
  launch.transport.close();  // It is work for one rank.
  if (launch.transport.rank() != 0) return kDone;
  try {
    const SelectConfig config = select_flags().configure(launch.config.settings);
    return finish_with(answer_selection(config.testing, config.seed));
  } catch (const Error& error) {
    return give_up(launch, error);
  }
}

/// Runs each trial on a transport of its own, over the group's communicator.
class MpiTrials final : public TrialRunner {
 public:
  explicit MpiTrials(const Launch& launch) : launch_(launch) {}

  void join(int group, int place) override {
    const Watchdog watchdog(std::max(launch_.config.timeout, kLeastToStart));
    MPI_Comm split = MPI_COMM_NULL;
    mpi::check(MPI_Comm_split(MPI_COMM_WORLD, group, place, &split));
    group_.emplace(split, launch_.config.timeout);
    mpi::check(MPI_Comm_free(&split));
  }

  Outcome run(const std::string& command, const Settings& flags,
              const JobContext& context) override {
    const JobKind& meant = training_jobs().at(command);
    const auto agreed = agree_on_config(group_.value(), meant.flags(), [&] {
      return meant.read_settings(write_command_line(meant.flags(), flags));
    });
    if (const auto* error = std::get_if<Error>(&agreed)) return {.error = *error};
    const auto& config = std::get<JobConfig>(agreed);
    {
      const Watchdog watchdog(std::max(config.timeout, kLeastToStart));
      transport_ = make_mpi_transport(group_.value().handle(), launch_.clock,
                                      {config.shared_memory, config.timeout});
    }
    return meant.run(*transport_, launch_.clock, config.settings, context);
  }

 private:
  const Launch& launch_;
  std::optional<mpi::Communicator> group_;
  std::unique_ptr<Transport> transport_;  // After a lost rank, MPI may still use its buffers.
};

ExitStatus sweep_command(const Launch& launch) {
  Console console(std::cerr, ProgressStyle::none, {});
  MpiTrials trials(launch);
  const SweepOutcome outcome =
      sweep(launch.transport, launch.clock, sweep_flags().configure(launch.config.settings),
            launch.arguments, context_of(launch, console, deadline_of(launch, console)), trials);
  const ExitStatus status = finish_with(outcome.summary);
  return outcome.error         ? give_up(launch, *outcome.error)
         : outcome.interrupted ? kStoppedEarly
                               : status;
}

int launch_command(const Arguments& arguments) {
  return launch_job(arguments, [](const std::string& name) -> const Flags& {
    const Command& command = commands().at(name);
    refuse_if(!command.run, fmt::format("{} needs no ranks; run it by itself", name));
    return command.flags();
  });
}

Registry<Command> list_commands() {
  Registry<Command> all("command", {});
  for (const std::string& name : training_jobs().names()) {
    const JobKind& job = training_jobs().at(name);
    all.add(name, {job.purpose, job.usage, job.flags, job.read_settings,
                   std::bind_front(training_command, job)});
  }
  const std::vector<Registry<Command>::Entry> others{
      {"sweep",
       {"Try many settings of a job, and stop the poor ones early",
        "--grid FLAG=A,B,... | --sample FLAG=RANGE --trials N [FLAGS] -- train|run|rl FLAGS | "
        "COMMAND...",
        sweep_flags, read_sweep_settings, sweep_command}},
      {"launch",
       {"Start a command's ranks, and start them again after any failure",
        "-n RANKS [FLAGS] -- COMMAND FLAGS", launch_flags, nullptr, nullptr, nullptr,
        launch_command}},
      {"evaluate",
       {"Score a checkpoint on rows of data, or play its policy",
        "--checkpoint PATH [--data PATH] [FLAGS]", evaluate_flags, read_evaluate_settings,
        evaluate_command}},
      {"predict",
       {"Give a checkpoint's answers for rows of data", "--checkpoint PATH --data PATH [FLAGS]",
        predict_flags, read_predict_settings, predict_command}},
      {"inspect",
       {"Describe a run, a checkpoint or a sweep, or export a table of metrics", "RUN [FLAGS]",
        inspect_flags, nullptr, nullptr, inspect}},
      {"report",
       {"Draw runs, or a sweep, in an HTML file", "RUN... [FLAGS]", report_flags, nullptr, nullptr,
        report}},
      {"pack",
       {"Copy a checkpoint that is in parts into one file", "RUN --out FILE", pack_flags, nullptr,
        nullptr, pack}},
      {"select",
       {"Choose the participants to test a model on, from CSV files",
        "--profiles FILE --tolerance X | --request LIST [FLAGS]", select_flags,
        read_select_settings, select_command}},
      {"doctor",
       {"Check the ranks, their GPUs and their links; run it first on a new cluster", "[FLAGS]",
        doctor_flags,
        [](const Arguments& given) { return read_command_line(doctor_flags(), given); },
        doctor_command}}};
  for (const auto& [name, command] : others) all.add(name, command);
  return all;
}

}  // namespace

const Registry<JobKind>& training_jobs() {
  static const Registry<JobKind> registry("job", {{"train", train_job()},
                                                  {"run", script_job()},
                                                  {"rl", rl_job()},
                                                  {"impala", impala_job()},
                                                  {"tasks", tasks_job()}});
  return registry;
}

const Registry<Command>& commands() {
  static const Registry<Command> registry = list_commands();
  return registry;
}

}  // namespace drover
