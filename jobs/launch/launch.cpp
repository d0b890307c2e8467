#include "drover/jobs/launch/launch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <sstream>

#include "drover/core/files.h"
#include "drover/core/parts.h"
#include "drover/jobs/checkpoint/job_array.h"
#include "drover/jobs/checkpoint/restart_log.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/launch/starter.h"
#include "drover/jobs/launch/subprocess.h"
#include "drover/jobs/launch/watched_folder.h"
#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/launch_id.h"
#include "drover/jobs/runtime/shared_flags.h"

namespace drover {
namespace {

using Words = std::vector<std::string>;
using Json = nlohmann::ordered_json;

constexpr int kRefused = 2;
constexpr int kCanResume = 75;

std::atomic<bool> told_to_stop = false;
std::atomic<bool> cancelled = false;  // By the user, or by Slurm, which requeues if it should.

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = [](int number) {
    told_to_stop = true, cancelled = cancelled || number != SIGUSR1;
  };
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
  action.sa_handler = [](int) {};  // Unlike SIG_IGN, this is not inherited.
  for (const int number : {SIGPIPE, SIGXFSZ}) sigaction(number, &action, nullptr);
}

/// One task of an array has the whole array's id.
std::optional<std::string> slurm_job() {
  const std::optional<std::string> array = environment("SLURM_ARRAY_JOB_ID");
  return array ? *array + '_' + environment("SLURM_ARRAY_TASK_ID").value_or("")
               : environment("SLURM_JOB_ID");
}

/// Ask only once, for /proc forgets the name of a program that is rebuilt.
std::string find_program() {
  const std::string named = environment("DROVER").value_or("");
  return named.empty() ? std::filesystem::read_symlink("/proc/self/exe").string() : named;
}

void say(std::string_view line) {
  std::cerr << fmt::format("drover launch: {}\n", line) << std::flush;
}

/// The command that the ranks run.
struct Job {
  Job(Words all, const Flags& flags)
      : words(std::move(all)), resumes(flags.find("resume") != nullptr) {
    Settings given = read_command_line(flags, {words.begin() + 1, std::ranges::find(words, "--")});
    const bool overwrites = job_config(flags, given).overwrite;  // --resume overrules a file's.
    if (given.contains("config")) given.merge(read_config_file(flags, given.at("config")));
    config = job_config(flags, given);
    resumes = resumes && !config.dry_run;
    refuse_if(resumes && overwrites,
              "with --overwrite, each restart would discard the last; remove the folder instead");
    if (!resumes) return;
    const std::optional<std::string> job = slurm_job();
    if (config.out.empty()) config.out = job ? "runs/job-" + *job : new_run_folder();
    add({"--resume", "--out", config.out});
    config.out = expand_job_pattern(config.out);
  }

  /// They overrule the user's, and come before a sweep's or a script's own words.
  void add(const Words& flags) {
    words.insert(std::ranges::find(words, "--"), flags.begin(), flags.end());
  }

  Words words;
  JobConfig config;
  bool resumes;  ///< It keeps a folder. Any other starts from the beginning each time.
};

/// How one start of the job ended.
struct Attempt {
  std::optional<int> code;  ///< The launcher's, which can lie either way.
  Json summary;
  std::string output;  ///< Of a job that has no folder.

  std::string status() const { return summary.is_object() ? summary.value("status", "") : ""; }
};

class Supervisor {
 public:
  Supervisor(LaunchConfig config, Job job)
      : config_(std::move(config)),
        job_(std::move(job)),
        out_(job_.config.out),
        hosts_(config_),
        starter_(hosts_, job_.config.tolerate_failures),
        id_(unique_tag() + unique_tag()) {}

  int run() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
    setenv(kLaunchIdVariable, id_.c_str(), 1);
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    if (guards_) setenv(kLossFileVariable, absolute(loss_file()).c_str(), 1);
    if (job_.resumes) open_folder();
    for (; !gives_up(); ++restarts_) {
      last_ = attempt();
      const std::string status = last_.status();
      if (status == "completed" || status == "target_reached") return conclude(0);
      if (!job_.resumes && last_.code == 0 && !told_to_stop) return conclude(0);
      if (status.empty() && last_.code == kRefused)  // Its flags may need the ranks that were lost.
        return hosts_.has_all() ? conclude(kRefused) : lack_ranks();
      if (told_to_stop || status == "interrupted" || last_.code == kCanResume) return requeue();
      // A script of tasks would only repeat its side effects, and fail again.
      if (status == "failed" && last_.summary.value("script_failed", false)) return conclude(1);
      if (!replace_silent_hosts()) return lack_ranks();
      // A fault may pass with time, or lie in a node that still answers.
      if (config_.requeue && stalls_ + 2 == config_.most_stalls && saved_step(out_) <= step_)
        return requeue();
    }
    --restarts_;
    return conclude(1);
  }

 private:
  std::filesystem::path loss_file() const { return out_ / "rank-lost"; }
  std::filesystem::path stall_file() const { return out_ / "restarts"; }

  /// The count of stalls is on disk, because a job whose first node fails has no say in its
  /// restart.
  void open_folder() {
    RunFolder(out_).check();
    made_ = make_folders(out_);
    std::istringstream stored(read_file(stall_file()).value_or(""));
    if (std::string job; !(stored >> job >> step_ >> stalls_) || job != slurm_job()) step_ = -1;
  }

  /// Call it before each start.
  bool gives_up() {
    const std::int64_t step = job_.resumes ? saved_step(out_) : 0;
    stalls_ = step > step_ ? 0 : stalls_ + 1;
    step_ = step;
    if (stalls_ >= std::max<std::int64_t>(1, config_.most_stalls)) {
      say(fmt::format("giving up, after {} launches in a row without progress{}", stalls_,
                      job_.resumes
                          ? fmt::format("; each failed before it had saved more than step {}",
                                        format_count(step))
                          : ""));
      return true;
    }
    if (job_.resumes && slurm_job())
      replace_file(stall_file(), fmt::format("{} {} {}\n", *slurm_job(), step, stalls_));
    if (restarts_ > 0) {
      say(fmt::format("starting again{}, on {}",
                      job_.resumes ? " from step " + format_count(step) : "",
                      counted(count_ranks(hosts_.in_use()), "rank")));
    }
    return false;
  }

  Attempt attempt() {
    Job job = job_;
    if (job.config.max_time)
      job.add({"--max-time",
               fmt::format("{:.3f}", std::max(0.0, *job.config.max_time - clock_.now()))});
    Words command = starter_.start(hosts_);
    command.push_back(program_);
    command.insert(command.end(), job.words.begin(), job.words.end());

    Attempt result;
    std::optional<WatchedFolder> folder;
    if (job_.resumes) folder.emplace(out_, clock_.now());
    std::error_code ignored;
    if (guards_) std::filesystem::remove(loss_file(), ignored);
    {
      Subprocess launcher(command, folder ? Subprocess::Output::shown : Subprocess::Output::held);
      result.code = await(launcher, folder);
      if (!folder) result.output = launcher.held_output();
    }
    Subprocess::kill_orphans();
    if (!folder) return result;

    watch(*folder);
    result.summary = Json::parse(folder->summary().value_or(""), nullptr, false);
    // The stop that saved the other trials is no reason to end.
    if (guards_ && std::filesystem::remove(loss_file(), ignored) && result.status() != "completed")
      result = {};
    if (!lost_since_) lost_since_ = folder->saved();
    revoke_locks(out_, id_);
    return result;
  }

  /// Waits for as long as the launcher has reason to run.
  std::optional<int> await(Subprocess& launcher, std::optional<WatchedFolder>& folder) {
    constexpr Seconds kTimeToStart = 600;
    constexpr Seconds kTimeToFail = 2;
    constexpr Seconds kBetweenSignals = 3;  // A launcher drops one that comes before its ranks.
    for (Seconds deadline = kNever, next_signal = 0; clock_.now() < deadline;) {
      if (const std::optional<int> code = launcher.wait(0.05)) return code;
      const Seconds now = clock_.now();
      if (told_to_stop && now >= next_signal) {
        launcher.signal(SIGUSR1);
        next_signal = now + kBetweenSignals;
        deadline = std::min(deadline, now + config_.grace);
      }
      if (!folder) continue;

      watch(*folder);
      if (guards_ && is_there(loss_file())) return save_other_trials(launcher);
      if (const std::optional<std::string>& summary = folder->summary()) {
        const bool failed = summary->starts_with(R"({"status":"failed")");
        deadline =
            std::min(deadline, now + std::min(config_.linger, failed ? kTimeToFail : kNever));
      }
      const Seconds usual = folder->has_beaten() ? patience_ : kTimeToStart;
      if (folder->silence(now) <= config_.silence.value_or(usual)) continue;
      patience_ *= 2;  // It may have been a slow disk that kept rank 0 from its lock.
      break;
    }
    say("ending the launcher, which lingers");
    return std::nullopt;
  }

  /// A trial gives its folder up once it has saved, which the one that lost a rank never does.
  std::optional<int> save_other_trials(Subprocess& launcher) {
    constexpr Seconds kForTheLastOne = 0.5;  // In case the rank had no trial.
    say("a rank was lost; the other trials save their work");
    launcher.signal(SIGUSR1);
    const Seconds deadline = clock_.now() + kSecondsToSaveTrials;
    while (clock_.now() < deadline && count_running_trials(out_, id_) > 1 && !launcher.wait(0.05))
      continue;
    launcher.wait(kForTheLastOne);
    return std::nullopt;
  }

  /// Time is lost from the last checkpoint before a failure, until the job trains again.
  void watch(WatchedFolder& folder) {
    folder.look(clock_);
    if (!folder.began() || !lost_since_) return;
    const Seconds lost = *folder.began() - *std::exchange(lost_since_, std::nullopt);
    lost_seconds_ += lost;
    try {
      const std::filesystem::path checkpoint = RunFolder(out_).checkpoint();
      append_restart(out_,
                     {is_there(checkpoint) ? read_manifest(checkpoint).train_seconds : 0, lost});
    } catch (const Error& error) {
      say(fmt::format("the report will lack this restart: {}", error.what()));
    }
  }

  /// Returns whether enough ranks are left.
  bool replace_silent_hosts() {
    const std::vector<std::string> silent = hosts_.review(
        [&](const Words& names) { return starter_.probe(names, config_.probe_timeout); });
    if (silent.empty()) return true;
    say(fmt::format("{} did not answer", printable(fmt::format("{}", fmt::join(silent, ", ")))));
    if (!hosts_.has_enough()) say("too few ranks are left; --min-ranks sets how many are needed");
    step_ = -1;  // It was not the job's fault.
    return hosts_.has_enough();
  }

  int lack_ranks() { return config_.requeue ? requeue() : conclude(1); }

  int requeue() {
    conclude(kCanResume);
    if (!config_.requeue || cancelled) return kCanResume;
    say(fmt::format("requeueing at step {}", format_count(saved_step(out_))));
    std::signal(SIGTERM, SIG_DFL);
    constexpr Seconds kUntilSlurmEndsUs = 300;
    if (Subprocess({"scontrol", "requeue", slurm_job().value()}).wait(kUntilSlurmEndsUs) == 0)
      clock_.sleep(kUntilSlurmEndsUs);
    say("the job was not requeued; submit it again");
    return kCanResume;
  }

  int conclude(int code) {
    std::error_code ignored;
    std::filesystem::remove_all(launch_cache(id_), ignored);
    if (job_.resumes && (code == 0 || code == kRefused))
      std::filesystem::remove(stall_file(), ignored);
    for (; !made_.empty(); made_.pop_back()) rmdir(made_.back().c_str());  // Only if it is empty.
    if (code == kRefused) return code;

    Json summary = last_.summary;
    const std::string_view output = trim(last_.output);
    const std::size_t last_line = output.rfind('\n') + 1;
    if (!job_.resumes) {  // Its output may be data, which nothing must follow.
      summary = Json::parse(output.substr(last_line), nullptr, false);
      std::cout << (summary.is_object() ? output.substr(0, last_line) : last_.output);
      if (!summary.is_object()) return flushed(code);
    }
    const bool written = job_.resumes && summary.is_object();
    if (!summary.is_object()) summary = {{"status", code == kCanResume ? "interrupted" : "failed"}};
    summary["restarts"] = summary.value("restarts", 0) + std::max(0, restarts_);
    summary["lost_seconds"] = lost_seconds_;
    summary["goodput"] = 1 - lost_seconds_ / clock_.now();
    const std::string line = summary.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    try {
      if (written) replace_file(out_ / "summary.json", line);
    } catch (const Error& error) {
      say(fmt::format("{}; it lacks the count of restarts", error.what()));
    }
    std::cout << line;
    return flushed(code);
  }

  /// A job that has no folder has only its output to show.
  int flushed(int code) const {
    if (std::cout.flush() || job_.resumes) return code;
    throw Error("cannot write to standard output");
  }

  SystemClock clock_;
  LaunchConfig config_;
  Job job_;
  std::filesystem::path out_;
  bool guards_ = job_.resumes && job_.words.front() == "sweep";
  HostPool hosts_;
  Starter starter_;
  std::string id_;
  std::string program_ = find_program();
  std::vector<std::filesystem::path> made_;

  Seconds patience_ = std::max(30.0, job_.config.timeout + 2);  // With a silent rank 0.
  Attempt last_;
  int restarts_ = 0;
  std::int64_t step_ = -1;  // As of the last start.
  std::int64_t stalls_ = 0;
  std::optional<Seconds> lost_since_;
  Seconds lost_seconds_ = 0;
};

}  // namespace

int launch_job(const Words& arguments,
               const std::function<const Flags&(const std::string& command)>& flags_of) {
  const auto dashes = std::ranges::find(arguments, "--");
  refuse_if(arguments.end() - dashes < 2,
            "end the flags with --, and then give the command, as in drover launch -n 3 -- train "
            "--data PATH");
  catch_stop_signals();
  Subprocess::adopt_orphans();
  return Supervisor(read_launch_config({arguments.begin(), dashes}),
                    Job({dashes + 1, arguments.end()}, flags_of(dashes[1])))
      .run();
}

}  // namespace drover
