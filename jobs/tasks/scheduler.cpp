#include "drover/jobs/tasks/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "drover/core/child.h"
#include "drover/core/text.h"

namespace drover::tasks {
namespace {

/// Calls visit(id) for the values that a task cannot start without.
template <class Visit>
void for_each_input(const Task& task, const Visit& visit) {
  visit(task.target);
  for (const Id argument : task.arguments) visit(argument);
}

}  // namespace

void Scheduler::submit(const Process& caller, Task asked) {
  objects_.declare(asked.id);
  objects_.hold(asked.id);
  Task& task = tasks_[asked.id] = std::move(asked);
  task.caller = caller.number;
  if (!caller.assigned.empty()) task.depth = tasks_.at(caller.assigned.front()).depth + 1;
  for (const Id future : task.futures) objects_.hold(future);
  for_each_input(task, [&](Id input) {
    objects_.hold(input);
    if (objects_.is_ready(input)) return;
    dependents_[input].push_back(task.id);
    ++task.missing;
  });
  if (task.kind == Task::Kind::constructor) {
    actors_[task.id] = {task.name};
    objects_.track(task.id);
    ++totals_.actors;
  }
  if (task.kind == Task::Kind::method) actors_.at(task.target).held[task.caller].push_back(task.id);
  if (task.missing == 0) admit(task);
  settle();
}

/// Its inputs are ready.
void Scheduler::admit(const Task& task) {
  if (task.kind == Task::Kind::method) return release_calls(actors_.at(task.target), task.caller);
  if (std::optional<Value> failure = failed_input(task))
    return finish(task.id, std::move(*failure));
  ready_[task.need][task.depth].push_back(task.id);
}

void Scheduler::release_calls(Actor& actor, ProcessNumber caller) {
  std::deque<Id>& calls = actor.held.at(caller);
  for (; !calls.empty() && tasks_.at(calls.front()).missing == 0; calls.pop_front()) {
    const Task& call = tasks_.at(calls.front());
    if (std::optional<Value> failure = failed_input(call)) {
      finish(call.id, std::move(*failure));
    } else if (actor.death) {
      finish(call.id, {Value::Kind::actor_died, *actor.death});
    } else {
      assign(*actor.process, call);
    }
  }
}

std::optional<Value> Scheduler::failed_input(const Task& task) {
  std::optional<Value> failure;
  for_each_input(task, [&](Id input) {
    if (!failure) failure = objects_.failure(input);
  });
  return failure;
}

void Scheduler::finish(Id id, Value result) {
  finished_.emplace_back(id, std::move(result));
}

/// In a loop, for a failure may pass down a chain of any length.
void Scheduler::settle() {
  for (; !finished_.empty(); finished_.pop_front()) {
    const Id id = finished_.front().first;
    const auto done = tasks_.extract(id);
    if (done.empty()) continue;
    ++(finished_.front().second.kind < Value::Kind::raised ? totals_.finished : totals_.failed);
    objects_.set(id, std::move(finished_.front().second));
    if (const auto waiting = dependents_.extract(id)) {
      for (const Id dependent : waiting.mapped()) {
        const auto found = tasks_.find(dependent);
        if (found != tasks_.end() && --found->second.missing == 0) admit(found->second);
      }
    }
    for_each_input(done.mapped(), [&](Id input) { objects_.release(input); });
    for (const Id future : done.mapped().futures) objects_.release(future);
    objects_.release(id);
  }
}

void Scheduler::unassign(Process& process, Id id) {
  const auto found = std::ranges::find(process.assigned, id);
  if (found - process.assigned.begin() >= static_cast<std::ptrdiff_t>(process.sent))
    throw FrameReader::malformed();
  process.assigned.erase(found);
  --process.sent;
}

void Scheduler::complete(Process& process, Id id, Value result, Seconds end, Seconds duration) {
  unassign(process, id);
  log_.note(tasks_.at(id).name, process, end, duration);
  if (process.actor == id) actors_.at(id).made = true;
  // The callers of an actor that could not be made get the exception.
  if (process.actor == id && result.kind == Value::Kind::raised) {
    actors_.at(id).process = nullptr;
    process.actor = 0;
    pool_.stop(process, 0);
  }
  pool_.update(process);
  finish(id, std::move(result));
  settle();
}

void Scheduler::take_back(Process& process, const std::vector<Id>& ids) {
  for (const Id id : std::vector(ids.rbegin(), ids.rend())) {
    unassign(process, id);
    const Task& task = tasks_.at(id);
    ready_[task.need][task.depth].push_front(id);
  }
  if (!process.assigned.empty()) log_.note_slow(tasks_.at(process.assigned.front()).name);
  pool_.update(process);
}

void Scheduler::kill_actor(Id id) {
  Actor& actor = actors_.at(id);
  if (actor.death) return;
  actor.death = fmt::format("the actor {} was killed", log_.names()[actor.name]);
  if (actor.process != nullptr) return pool_.stop(*actor.process, 0);
  finish(id, {Value::Kind::actor_died, *actor.death});
  settle();
}

void Scheduler::lose(Process& process, int status) {
  const std::string how =
      ChildEnded("its process on " + pool_.hosts()[process.host].name, status).what();
  if (const auto found = actors_.find(process.actor); found != actors_.end()) {
    Actor& actor = found->second;
    actor.process = nullptr;
    // One that has not been made yet has no state to lose.
    if (actor.death || actor.made) {
      actor.death =
          actor.death.value_or(fmt::format("the actor {} died: {}", log_.names()[actor.name], how));
      for (const Id call : std::exchange(process.assigned, {}))
        finish(call, {Value::Kind::actor_died, *actor.death});
    }
  }
  for (auto id = process.assigned.rbegin(); id != process.assigned.rend(); ++id) {
    Task& task = tasks_.at(*id);
    const bool was_running = *id == process.assigned.front() && process.sent > 0 && process.greeted;
    if (was_running && ++task.deaths > task.retries) {
      const bool of_actor = task.kind == Task::Kind::constructor;
      finish(*id,
             {of_actor ? Value::Kind::actor_died : Value::Kind::task_died,
              fmt::format(
                  "the {} {} died: {}{}", of_actor ? "actor" : "task", log_.names()[task.name], how,
                  task.deaths > 1 ? fmt::format(", on the last of {} tries", task.deaths) : "")});
      continue;
    }
    if (was_running) task.died_on = process.host, ++totals_.retried;
    ready_[task.need][task.depth].push_front(*id);
  }
  pool_.remove(process);
  settle();
}

Task* Scheduler::front_of(ReadyQueue& queue) {
  for (; !queue.empty(); pop(queue)) {
    const auto found = tasks_.find(queue.begin()->second.front());
    if (found != tasks_.end()) return &found->second;
  }
  return nullptr;
}

void Scheduler::pop(ReadyQueue& queue) {
  queue.begin()->second.pop_front();
  if (queue.begin()->second.empty()) queue.erase(queue.begin());
}

void Scheduler::dispatch() {
  for (const Id id : objects_.take_freed()) {  // Nobody can call these actors again.
    if (Process* process = actors_.extract(id).mapped().process)
      pool_.stop(*process, kTimeToTidyUp);
  }
  // Those that ask for most go first, or they would never find room.
  for (auto& [need, queue] : ready_) {
    for (; const Task* task = front_of(queue); pop(queue)) {
      const std::optional<ProcessPool::Place> place = choose_host(*task);
      if (!place) break;
      Process& process = pool_.employ(*place, need);
      if (task->kind == Task::Kind::constructor)
        actors_.at(process.actor = task->id).process = &process;
      assign(process, *task);
    }
  }
  std::erase_if(ready_, [](const auto& entry) { return entry.second.empty(); });
  if (ready_.size() == 1) send_ahead(ready_.begin()->first, ready_.begin()->second);
}

/// Of those with room: not where it died, then where most of its arguments are, then the least
/// busy.
std::optional<ProcessPool::Place> Scheduler::choose_host(const Task& task) {
  std::optional<ProcessPool::Place> best;
  std::tuple<bool, std::uint64_t, std::int64_t> best_merit;
  for (int host = 0; host < std::ssize(pool_.hosts()); ++host) {
    std::optional<std::vector<int>> gpus = pool_.free(host).fit(task.need);
    if (!gpus) continue;
    std::uint64_t bytes = 0;
    for (const Id argument : task.arguments) bytes += objects_.bytes_on(argument, host);
    std::int64_t room = pool_.free(host).cpus();
    if (task.need.cpus == 0)
      room = std::int64_t{Need::kWhole} * (pool_.hosts()[host].cpus - pool_.count_busy(host));
    const std::tuple merit{host != task.died_on, bytes, room};
    if (best && merit <= best_merit) continue;
    best = {host, std::move(*gpus)};
    best_merit = merit;
  }
  return best;
}

/// Brief tasks queue up at busy workers, which would otherwise mostly wait for their next. A worker
/// gives them back if the task before them turns out to be long, or waits.
void Scheduler::send_ahead(Need need, ReadyQueue& queue) {
  constexpr std::size_t kMostQueued = 128;
  const auto may_queue = [&](const Task* task) {
    return task != nullptr && task->kind == Task::Kind::function && log_.is_brief(task->name) &&
           std::ranges::none_of(task->arguments, [&](Id id) { return objects_.is_stored(id); });
  };
  if (!may_queue(front_of(queue))) return;
  std::vector<Process*> workers;
  for (auto& [number, process] : pool_.all()) {
    if (process.has_cpus && process.need == need && process.actor == 0 && process.greeted &&
        !process.stopping && process.assigned.size() <= kMostQueued / 2 &&
        may_queue(&tasks_.at(process.assigned.back())))
      workers.push_back(&process);
  }
  for (std::size_t turn = 0; turn < workers.size() * kMostQueued / 2 && may_queue(front_of(queue));
       ++turn, pop(queue))
    assign(*workers[turn % workers.size()], *front_of(queue));
}

void Scheduler::assign(Process& process, const Task& task) {
  process.assigned.push_back(task.id);
  pool_.update(process);
  for_each_input(task, [&](Id input) { objects_.bring(input, process.host); });
  send_tasks(process);
}

void Scheduler::send_waiting_tasks(int host) {
  for (auto& [number, process] : pool_.all()) {
    if (process.host == host) send_tasks(process);
  }
}

/// As far as their inputs have reached its host.
void Scheduler::send_tasks(Process& process) {
  for (; process.sent < process.assigned.size(); ++process.sent) {
    const Task& task = tasks_.at(process.assigned[process.sent]);
    bool there = true;
    for_each_input(task, [&](Id input) { there = there && objects_.bring(input, process.host); });
    if (!there) return;
    const bool with_target = task.kind != Task::Kind::method &&
                             std::exchange(process.last_function, task.target) != task.target;
    FrameWriter frame = pool_.frame(process, Op::run);
    frame.put(task.id)
        .put(task.kind)
        .put(with_target)
        .put(static_cast<std::uint32_t>(task.arguments.size()));
    if (with_target) objects_.write(frame, task.target, process.host);
    for (const Id argument : task.arguments) objects_.write(frame, argument, process.host);
    frame.append(task.payload);
  }
}

std::size_t Scheduler::running() {
  return std::ranges::count_if(pool_.all(),
                               [](const auto& entry) { return !entry.second.assigned.empty(); });
}

std::optional<std::string> Scheduler::find_deadlock() {
  const Task* waiting = nullptr;
  for (const auto& [number, process] : pool_.all()) {
    if (process.assigned.empty() && !process.stopping) continue;
    if (process.wait != Process::Wait::for_ever) return std::nullopt;
    if (!process.assigned.empty()) waiting = &tasks_.at(process.assigned.front());
  }
  if (objects_.is_copying()) return std::nullopt;
  for (auto& [need, queue] : ready_) {
    if (const Task* task = front_of(queue)) {
      return fmt::format(
          "{} needs cpus={:g} and gpus={:g}, which actors or waiting tasks hold; ask for less, or "
          "let an actor go",
          printable(log_.names()[task->name]), need.cpus / 1e3, need.gpus / 1e3);
    }
  }
  if (waiting == nullptr) return std::nullopt;
  return fmt::format(
      "{} waits for a call that cannot start before it ends; an actor runs one call at a time",
      printable(log_.names()[waiting->name]));
}

}  // namespace drover::tasks
