#include "drover/jobs/tasks/task_coordinator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

#include "drover/core/text.h"

namespace drover::tasks {
namespace {

constexpr std::size_t kMostReportRows = 10'000;

}  // namespace

TaskCoordinator::TaskCoordinator(Node& node, const TasksConfig& config, const JobContext& context,
                                 const std::vector<HostInfo>& hosts, Agent& agent)
    : node_(node),
      config_(config),
      context_(context),
      hosts_(hosts),
      agent_(agent),
      began_(node.clock().now()),
      pool_(node, hosts, std::bind_front(&TaskCoordinator::post, this)),
      objects_(pool_, std::bind_front(&TaskCoordinator::post, this), totals_),
      scheduler_(pool_, objects_, log_, totals_),
      requests_(node.clock(), pool_, objects_, scheduler_, log_,
                std::bind_front(&TaskCoordinator::report, this)),
      reports_("log",
               {{"step", "reports", columns::kInteger, Column::Merge::last},
                {"seconds", "s", columns::kReal, Column::Merge::last}},
               kMostReportRows),
      folder_(config.out),
      writer_(node.clock()) {
  totals_.hosts = static_cast<int>(hosts.size());
  for (const HostInfo& host : hosts)
    totals_.cpus += host.cpus, totals_.gpus += static_cast<int>(host.gpus.size());
  folder_.open(record(), config.resume || config.overwrite, node.stop_token());
  try {
    pool_.start_script(config.command, script_variables());
  } catch (const Error& error) {
    folder_.undo_start(error);
  }
  save();
}

std::map<std::string, std::string> TaskCoordinator::script_variables() const {
  const HostInfo& own = hosts_.front();
  std::map<std::string, std::string> variables{
      {"DROVER_OUT", absolute(config_.out).string()},
      {"OMP_NUM_THREADS",
       environment("OMP_NUM_THREADS")
           .value_or(std::to_string(std::min<std::size_t>(own.cpus, own.cores.size())))}};
  if (config_.gpu.device == DeviceChoice::cpu || context_.resources.gpus.count > 1)
    variables["CUDA_VISIBLE_DEVICES"] = fmt::format("{}", fmt::join(own.gpus, ","));
  return variables;
}

void TaskCoordinator::post(int host, Message message) {
  host == 0 ? agent_.obey(message) : node_.post(hosts_[host].agent_rank, std::move(message));
}

void TaskCoordinator::run(std::optional<Summary>& summary) {
  std::optional<Error> error;
  try {
    summary = summarise(conduct());
  } catch (const Error& failure) {
    error = Error(node_.failure().value_or(failure).what());
    summary = summarise(Status::failed);
    summary->error = error->what();
  }
  for (auto& [number, process] : pool_.all()) {  // Their results would reach nobody.
    if (!process.assigned.empty()) pool_.stop(process, 0);
  }
  for (std::size_t host = 1; host < hosts_.size(); ++host)
    node_.send(hosts_[host].agent_rank, wire::Dismiss{});
  agent_.stop_all();
  if (summary->status == Status::completed && scheduler_.unfinished() > 0) {
    context_.console.warn(
        fmt::format("the script ended before {} had; drover.get or drover.wait waits for them",
                    counted(summary->tasks->unfinished, "task")));
  }
  if (summary->status == Status::completed && !config_.metric.empty() &&
      !summary->metric.score(totals_.logged))
    context_.console.warn(fmt::format("the script never reported {}, which --metric names",
                                      quote(summary->metric.figure())));
  try {
    save();
    writer_.finish();
    folder_.write_summary(summary->json());
    if (!error) folder_.discard_replaced();
  } catch (const Error& failure) {
    if (context_.rungs.cannot_write) context_.rungs.cannot_write();
    if (!error) summary->status = Status::failed, summary->error = error.emplace(failure).what();
  }
  if (error) throw Error(*error);
}

Status TaskCoordinator::conduct() {
  const Agent::Receiver receive = [this](const Message& message) { handle(message); };
  while (!script_status_) {
    if (halted_ || node_.interrupted() || seconds() >= config_.max_time.value_or(kNever))
      return Status::interrupted;
    scheduler_.dispatch();
    requests_.release_callers(false);
    pool_.flush();
    agent_.poll(receive);
    tick();
  }
  if (*script_status_ == 0 && !halted_) return Status::completed;
  if (halted_ || node_.interrupted()) return Status::interrupted;
  totals_.script_failed = *script_status_ > 0;
  throw ChildEnded("the script", *script_status_);
}

void TaskCoordinator::handle(const Message& message) {
  last_heard_ = seconds();
  if (message.is<wire::Output>()) {
    const std::span<const char> bytes = message.payload.as<char>();
    requests_.take_output(pool_.all().at(message.as<wire::Output>().process),
                          {bytes.data(), bytes.size()});
  } else if (message.is<wire::Copied>()) {
    const auto [object, host] = message.as<wire::Copied>();
    objects_.note_copied(object, host);
    scheduler_.send_waiting_tasks(host);
  } else if (const auto [process, status] = message.as<wire::Ended>(); process == kScript) {
    script_status_ = status;
  } else {
    requests_.take_end(pool_.all().at(process), status);
  }
}

bool TaskCoordinator::report(double done, std::string_view figures) {
  constexpr std::size_t kMostNames = 1000;
  std::map<std::string, double> row{{"step", static_cast<double>(++reports_made_)},
                                    {"seconds", seconds()}};
  const auto values = nlohmann::json::parse(figures);
  for (const auto& item : values.items()) {
    totals_.logged[item.key()] = row[item.key()] =
        item.value().is_null() ? std::nan("") : item.value().get<double>();
    reports_.add_column({item.key(), "as reported", columns::kReal, Column::Merge::mean, "merged"});
  }
  if (totals_.logged.size() > kMostNames)
    throw Error(fmt::format(
        "the script has reported over {} names; give each figure one name for the whole run",
        format_count(kMostNames)));
  reports_.append(row);
  if (std::isnan(done)) return true;
  share_done_ = done;

  const std::size_t rung = context_.rungs.after(done);
  const Summary so_far = summarise(Status::completed);
  if (rung <= next_rung_ || done >= 1 || !so_far.metric.score(totals_.logged)) return true;
  next_rung_ = rung;
  halted_ = !context_.rungs.allows(rung - 1, so_far);
  return !halted_;
}

void TaskCoordinator::tick() {
  constexpr Seconds kPeriod = 0.1;
  constexpr Seconds kBetweenSaves = 5;
  constexpr Seconds kLongestHoldUp = 10;
  const Seconds now = seconds();
  if (now < last_tick_ + kPeriod) return;
  last_tick_ = now;
  // Tasks may be waiting for something that their caller has yet to do.
  const std::int64_t ended = totals_.finished + totals_.failed;
  if (std::exchange(ended_at_tick_, ended) != ended) last_advance_ = now;
  if (scheduler_.running() == 0 || now >= last_advance_ + kLongestHoldUp) {
    requests_.release_callers(true);
    last_advance_ = now;
  }
  pool_.stop_spare_workers();
  watch_for_deadlock();
  if (now >= last_save_ + kBetweenSaves && !writer_.busy()) save();

  Console& console = context_.console;
  if (!console.wants_progress(node_.clock().now()) ||
      (ended == 0 && scheduler_.unfinished() == 0 && !share_done_))
    return;
  const std::size_t running = scheduler_.running();
  console.show_progress(
      node_.clock().now(), share_done_,
      fmt::format(
          "{} done{}  {} running  {} waiting  {}", counted(totals_.finished, "task"),
          totals_.failed > 0 ? fmt::format(", {} failed", format_count(totals_.failed)) : "",
          running, format_count(static_cast<std::int64_t>(scheduler_.unfinished() - running)),
          format_duration(now)));
}

void TaskCoordinator::watch_for_deadlock() {
  constexpr Seconds kBeforeWarning = 3;
  const Seconds silence = seconds() - last_heard_;
  if (silence < std::min(kBeforeWarning, config_.stall_timeout)) return;
  const std::optional<std::string> deadlock = scheduler_.find_deadlock();
  if (!deadlock) return;
  if (silence >= config_.stall_timeout && pool_.all().at(kScript).wait == Process::Wait::for_ever)
    throw Error(fmt::format("nothing has been able to run for {:g} s: {}", config_.stall_timeout,
                            *deadlock));
  if (!std::exchange(warned_, true)) context_.console.warn("nothing can run: " + *deadlock);
}

void TaskCoordinator::save() {
  last_save_ = seconds();
  writer_.start([this, names = record(), tables = std::vector{log_.table(), reports_}] {
    folder_.write(names, tables);
  });
}

TaskRecord TaskCoordinator::record() const {
  TaskRecord record{config_.settings, {}, log_.names()};
  for (const HostInfo& host : hosts_) record.hosts.push_back(host.name);
  return record;
}

Summary TaskCoordinator::summarise(Status status) const {
  Summary summary{.status = status,
                  .progress = {reports_made_, 0},
                  .train_seconds = seconds(),
                  .wall_seconds = seconds(),
                  .tasks = totals_,
                  .metric = {config_.metric},
                  .out = config_.out.string()};
  summary.tasks->unfinished = static_cast<std::int64_t>(scheduler_.unfinished());
  if (config_.metric.empty()) {  // A loss, or else any figure whose name says which way is better.
    for (const auto& [name, value] : totals_.logged) {
      if (has_direction(name) && (summary.metric.name.empty() || name.ends_with("loss")))
        summary.metric = {name};
    }
  }
  return summary;
}

}  // namespace drover::tasks
