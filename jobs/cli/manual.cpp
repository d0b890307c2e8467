#include "drover/jobs/cli/manual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "drover/core/gpu.h"
#include "drover/core/hdf5.h"
#include "drover/core/mpi.h"
#include "drover/core/text.h"
#include "drover/jobs/cli/commands.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover {
namespace {

constexpr std::string_view kExamples =
    R"(  drover train --data synthetic:classification --model logistic
  mpirun -n 3 drover train --data /usr/share/datasets/fashion-mnist --model mlp:256,128
  mpirun -n 5 drover run --out runs/net -- python train.py
  mpirun -n 3 drover rl --env cartpole --target-return 475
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

struct CommonFlag {
  std::string_view command, name, gist;
};

constexpr auto kCommonFlags = std::to_array<CommonFlag>(
    {{"train", "data", "Training data: CSV, LIBSVM, IDX, .npy or FILE.h5:/NAME"},
     {"train", "label-column", "The column of a table to predict"},
     {"train", "validation-split", "Hold out this share of the rows"},
     {"train", "test", "Test data"},
     {"train", "model", "linear, logistic, mlp:W,W..., cnn"},
     {"train", "optimizer", "adam, sgd, adagrad and others"},
     {"train", "lr", "The peak step size"},
     {"train", "batch", "Rows in each worker's batch"},
     {"train", "epochs", "Passes over the data"},
     {"train", "sync", "async, ssp, bsp or allreduce"},
     {"train", "device", "cpu or cuda"},
     {"train", "out", "The run folder"},
     {"train", "resume", "Continue the run in --out"},
     {"train", "dry-run", "Check the job, and show its layout"},
     {"run", "sync", "async, ssp or bsp"},
     {"run", "algorithm", "diloco or async-diloco, for slow links"},
     {"run", "local-steps", "The script's own steps for each push"},
     {"run", "select", "oort, to work around slow workers"},
     {"run", "compress", "fp16, bf16 or topk:F"},
     {"run", "servers", "Ranks that only serve"},
     {"run", "metric", "A logged figure that chooses best.h5"},
     {"run", "out", "The run folder"},
     {"run", "resume", "Continue the run in --out"},
     {"rl", "env", "cartpole, pong, or gym:ID"},
     {"rl", "algorithm", "ppo, appo, impala, a3c, dqn or es"},
     {"rl", "model", "shallow, deep, mlp:W,W..., lstm:W"},
     {"rl", "lr", "The peak step size"},
     {"rl", "env-steps", "Stop after this many steps"},
     {"rl", "target-return", "Stop at this mean return"},
     {"rl", "learners", "Ranks that learn; the rest act"},
     {"rl", "device", "cpu or cuda"},
     {"rl", "out", "The run folder"},
     {"rl", "resume", "Continue the run in --out"}});

/// Empty for a command with so few flags that all are common.
std::string describe_common_flags(std::string_view command) {
  std::string text;
  for (const CommonFlag& common : kCommonFlags) {
    if (common.command != (command == "impala" ? "rl" : command)) continue;
    const Flag& flag = commands().at(command).flags().at(common.name);
    text += fmt::format("  {:<24}{}{}\n", fmt::format("--{} {}", flag.name, flag.hint), common.gist,
                        flag.default_note());
  }
  return text.empty() ? "" : "\nCommon flags:\n" + text;
}

std::string list_topics(std::string_view command) {
  std::string text = fmt::format(
      "\nFor a topic's flags, give a word of it, as in drover {} --help stop; or --help all:\n ",
      command);
  for (const FlagGroup& group : commands().at(command).flags().groups()) {
    const std::string_view title = std::string_view(group.title).substr(0, group.title.find(" ("));
    if (text.size() - text.rfind('\n') + title.size() > 78) text += "\n ";
    text += fmt::format(" {};", title);
  }
  text.back() = '\n';
  return text;
}

std::string synopsis(std::string_view name) {
  const Command& command = commands().at(name);
  return fmt::format("{}drover {} {}", command.run ? "[mpirun -n RANKS] " : "", name,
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

std::string help(std::string_view command, std::string_view topic, bool one_screen) {
  const Flags& flags = commands().at(command).flags();
  const std::string usage = fmt::format("Usage: {}\n", synopsis(command));
  std::vector<FlagGroup> chosen;
  for (const FlagGroup& group : flags.groups()) {
    if (!topic.empty() && plain_name(group.title).find(plain_name(topic)) != std::string::npos)
      chosen.push_back(group);
  }
  if (!chosen.empty()) return usage + describe_flags(Flags(std::move(chosen)));
  const std::string common = describe_common_flags(command);
  if (common.empty()) return usage + describe_flags(flags);
  return usage + common + list_topics(command) +
         (one_screen && topic != "all" ? "" : describe_flags(flags));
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
        page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff("--" + flag.name),
                            roff(flag.hint), roff(flag.help + flag.default_note()));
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
