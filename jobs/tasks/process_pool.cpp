#include "drover/jobs/tasks/process_pool.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

namespace drover::tasks {
namespace {

int threads_for(Need need) {
  return std::max(1, need.cpus / Need::kWhole);
}

}  // namespace

ProcessPool::ProcessPool(const Node& node, const std::vector<HostInfo>& hosts, Post post)
    : node_(node),
      hosts_(hosts),
      post_(std::move(post)),
      free_(hosts.begin(), hosts.end()),
      busy_(hosts.size()),
      idle_(hosts.size()),
      slots_taken_(hosts.size()) {}

Process* ProcessPool::find(ProcessNumber number) {
  const auto found = processes_.find(number);
  return found == processes_.end() ? nullptr : &found->second;
}

void ProcessPool::start_script(const std::vector<std::string>& command,
                               const std::map<std::string, std::string>& variables) {
  shared_variables_ = variables;
  start({0}, {}, command, variables);
}

void ProcessPool::set_worker_command(std::vector<std::string> command, std::string script) {
  worker_command_ = std::move(command);
  script_ = std::move(script);
}

Process& ProcessPool::start(const Place& place, Need need, const std::vector<std::string>& command,
                            const std::map<std::string, std::string>& variables) {
  std::vector<bool>& taken = slots_taken_[place.host];
  const auto slot = static_cast<int>(std::find(taken.begin(), taken.end(), false) - taken.begin());
  taken.resize(std::max<std::size_t>(taken.size(), slot + 1));
  taken[slot] = true;
  const ProcessNumber number = next_number_++;
  Process& process = processes_[number] = {number, place.host, slot, need, place.gpus};
  post_(place.host, Message::of(wire::Start{number}, node_.transport().copy_of(nlohmann::json{
                                                         {"command", command},
                                                         {"variables", variables}}.dump())));

  nlohmann::json welcome{
      {"process", number}, {"script", script_}, {"host", hosts_[place.host].name}};
  for (const HostInfo& host : hosts_) welcome["hosts"].push_back({host.cpus, host.gpus.size()});
  frame(process, Op::welcome).append(welcome.dump());
  return process;
}

Process& ProcessPool::employ(const Place& place, Need need) {
  std::vector<Process*>& idle = idle_[place.host];
  const auto suits = std::find_if(idle.rbegin(), idle.rend(), [&](const Process* process) {
    return process->gpus == place.gpus && threads_for(process->need) == threads_for(need);
  });
  if (suits != idle.rend()) {
    (*suits)->need = need;
    return **suits;
  }
  for (Process* process : std::vector(idle)) {  // It may still hold some of those GPUs' memory.
    if (std::ranges::find_first_of(process->gpus, place.gpus) != process->gpus.end())
      stop(*process, 0);
  }
  std::vector<std::string> gpus;
  gpus.reserve(place.gpus.size());
  for (const int gpu : place.gpus) gpus.push_back(hosts_[place.host].gpus[gpu]);
  std::map<std::string, std::string> variables = shared_variables_;
  variables["CUDA_VISIBLE_DEVICES"] = fmt::format("{}", fmt::join(gpus, ","));
  variables["OMP_NUM_THREADS"] = std::to_string(threads_for(need));
  variables["PYTHONHASHSEED"] = "1";  // A shuffle needs every worker to hash a key alike.
  return start(place, need, worker_command_, variables);
}

void ProcessPool::update(Process& process) {
  const bool busy = !process.assigned.empty() || process.actor != 0;
  const bool computes = busy && process.wait == Process::Wait::none;
  FreeResources& free = free_[process.host];
  if (std::exchange(process.has_cpus, computes) != computes)
    free.add_cpus(process.need, computes ? -1 : 1);
  if (std::exchange(process.has_gpus, busy) != busy) {
    free.add_gpus(process.need, process.gpus, busy ? -1 : 1);
    busy_[process.host] += busy ? 1 : -1;
  }
  set_idle(process, !busy && !process.stopping && process.number != kScript);
}

void ProcessPool::set_idle(Process& process, bool idle) {
  if (process.idle_since.has_value() == idle) return;
  process.idle_since = idle ? std::optional(node_.clock().now()) : std::nullopt;
  if (idle) return idle_[process.host].push_back(&process);
  std::erase(idle_[process.host], &process);
}

void ProcessPool::stop(Process& process, Seconds grace) {
  process.stopping = true;
  set_idle(process, false);
  post_(process.host, Message::of(wire::Stop{process.number, grace}));
}

void ProcessPool::stop_spare_workers() {
  constexpr Seconds kTimeKept = 5;
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    const std::vector<Process*>& idle = idle_[host];
    while (std::ssize(idle) > hosts_[host].cpus &&
           idle.front()->idle_since < node_.clock().now() - kTimeKept)
      stop(*idle.front(), kTimeToTidyUp);
  }
}

void ProcessPool::remove(Process& process) {
  process.assigned.clear();
  process.actor = 0;
  process.stopping = true;
  update(process);
  slots_taken_[process.host][process.slot] = false;
  processes_.erase(ProcessNumber{process.number});
}

FrameWriter ProcessPool::frame(Process& process, Op op) {
  if (process.output.empty()) with_output_.push_back(process.number);
  return {process.output, op};
}

void ProcessPool::flush() {
  for (const ProcessNumber number : with_output_) {
    Process* process = find(number);
    if (process == nullptr) continue;
    post_(process->host,
          Message::of(wire::Input{number}, node_.transport().copy_of(process->output)));
    process->output.clear();
  }
  with_output_.clear();
}

}  // namespace drover::tasks
