#include "drover/jobs/cli/manual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drover/core/gpu.h"
#include "drover/core/hdf5.h"
#include "drover/core/mpi.h"
#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/cli/commands.h"

namespace drover {
namespace {

constexpr std::string_view kExamples =
    R"(  drover train --data synthetic:classification --model logistic
  mpirun -n 3 drover train --data /usr/share/datasets/fashion-mnist --model mlp:256,128
  mpirun -n 3 drover impala --env cartpole --target-return 475
  mpirun -n 4 drover sweep --grid lr=0.1,0.01 --grid batch=32,128 -- train --data synthetic:images
)";

constexpr std::string_view kCompletion = R"(# bash completion for drover
_drover() {{
  local word command='' flags='' current=${{COMP_WORDS[COMP_CWORD]}}
  # After a sweep's --, the flags are those of its trials' command.
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    if [[ $word == -- ]]; then command=''; else command=${{command:-$word}}; fi
  done
  case $command in
    '') flags='{} --help --version' ;;
{}  esac
  [[ -z $command || $current == -* ]] || return 0
  mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$current")
}}
complete -o default -F _drover drover
)";

std::string synopsis(std::string_view name) {
  const Command& command = commands().at(name);
  return fmt::format("{}drover {} {}", command.view != nullptr ? "" : "[mpirun -n RANKS] ", name,
                     command.usage);
}

/// As text in a man page, whatever it starts with.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text)
    escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '\'' ? "\\(aq" : std::string(1, c);
  return escaped;
}

}  // namespace

std::string usage() {
  std::string list;
  for (const std::string& name : commands().names())
    list += fmt::format("  {:<9}{}\n", name, commands().at(name).purpose);
  return fmt::format(
      "Drover trains models on parameter servers, over MPI.\n\nUsage: [mpirun -n RANKS] drover "
      "COMMAND [FLAGS]\n\n"
      "Commands, each of which lists its flags with --help:\n{}\n{}",
      list, kExamples);
}

std::string help(std::string_view command) {
  return fmt::format("Usage: {}\n{}", synopsis(command),
                     describe_flags(commands().at(command).flags()));
}

std::string version() {
  return fmt::format(
      "drover {}\nCPU       {}\nGPU       {}\nMPI       {}\nHDF5      {}\ncompiler  {}\n",
      DROVER_VERSION, DROVER_ARCH, describe_gpu_module(), mpi::library_version(),
      hdf5::library_version(), DROVER_COMPILER);
}

std::string man_page() {
  std::string page = fmt::format(
      ".TH DROVER 1 \"\" \"Drover {}\"\n.SH NAME\ndrover \\- train models on parameter servers, "
      "over MPI\n.SH SYNOPSIS\n",
      DROVER_VERSION);
  for (const std::string& name : commands().names()) page += roff(synopsis(name)) + "\n.br\n";
  for (const std::string& name : commands().names()) {
    const Command& command = commands().at(name);
    page += fmt::format(".SH \"drover {}\"\n{}.\n", name, roff(command.purpose));
    for (const FlagGroup& group : command.flags().groups()) {
      page += fmt::format(".SS {}\n", roff(group.title));
      for (const Flag& flag : group.flags) {
        const bool has_default = !flag.hint.empty() && !flag.fallback.empty();
        page +=
            fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff("--" + flag.name), roff(flag.hint),
                        roff(flag.help + (has_default ? " [default: " + flag.fallback + "]" : "")));
      }
    }
  }
  return page + fmt::format(
                    ".SH EXIT STATUS\n0 if done, 2 for bad flags or input, 75 if stopped early and "
                    "resumable, and otherwise 1.\n.SH EXAMPLES\n.nf\n{}.fi\n",
                    roff(kExamples));
}

std::string bash_completion() {
  std::string cases;
  for (const std::string& name : commands().names()) {
    cases += fmt::format("    {}) flags='--help", name);
    for (const FlagGroup& group : commands().at(name).flags().groups()) {
      for (const Flag& flag : group.flags) cases.append(" --").append(flag.name);
    }
    cases += "' ;;\n";
  }
  return fmt::format(kCompletion, fmt::join(commands().names(), " "), cases);
}

}  // namespace drover
