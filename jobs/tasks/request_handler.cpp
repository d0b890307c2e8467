#include "drover/jobs/tasks/request_handler.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "drover/core/child.h"

namespace drover::tasks {

void RequestHandler::take_output(Process& process, std::string_view bytes) {
  constexpr std::size_t kHead = sizeof(std::uint32_t);
  std::string_view rest = process.input.append(bytes);
  while (rest.size() > kHead) {
    FrameReader head(rest);
    const auto length = head.take<std::uint32_t>();
    if (const auto op = head.take<Op>(); op > Op::report || (!process.greeted && op != Op::hello))
      throw FrameReader::malformed();
    if (rest.size() < kHead + length) break;
    take_frame(process, FrameReader(rest.substr(kHead, length)));
    rest.remove_prefix(kHead + length);
  }
  process.input.erase(0, process.input.size() - rest.size());
}

void RequestHandler::take_frame(Process& process, FrameReader frame) {
  switch (frame.take<Op>()) {
    case Op::hello:
      return greet(process, frame);
    case Op::submit:
      return submit(process, frame);
    case Op::put: {
      const auto id = frame.take<Id>();
      objects_.declare(id);
      ++process.futures[id];
      return objects_.set(id, read_value(process, frame));
    }
    case Op::done: {
      const auto id = frame.take<Id>();
      const auto duration = frame.take<Seconds>();
      return scheduler_.complete(process, id, read_value(process, frame), clock_.now() - began_,
                                 duration);
    }
    case Op::allocate: {
      const auto question = frame.take<Id>();
      process.unsealed.push_back(objects_.allocate(process.host, frame.take<std::uint64_t>()));
      pool_.frame(process, Op::answer).put(question).put(process.unsealed.back());
      return;
    }
    case Op::watch: {
      const bool fetch = frame.take<std::uint8_t>() != 0;
      for (const Id id : frame.ids()) objects_.watch(id, process.number, fetch);
      return;
    }
    case Op::hold: {
      const auto id = frame.take<Id>();
      ++process.futures[id];
      return objects_.hold(id);
    }
    case Op::release:
      for (const Id id : frame.ids()) release(process, id);
      return;
    case Op::blocked:
      process.wait = frame.take<Process::Wait>();
      return pool_.update(process);
    case Op::give_back:
      return scheduler_.take_back(process, frame.ids());
    case Op::kill:
      return scheduler_.kill_actor(frame.take<Id>());
    case Op::pace: {
      const auto question = frame.take<Id>();
      if (frame.take<std::uint8_t>() != 0)
        return static_cast<void>(held_back_.emplace_back(process.number, question));
      pool_.frame(process, Op::answer).put(question);
      return;
    }
    default: {
      const auto question = frame.take<Id>();
      const auto done = frame.take<double>();
      const bool goes_on = report_(done, frame.rest());
      pool_.frame(process, Op::answer).put(question).put(goes_on);
    }
  }
}

void RequestHandler::greet(Process& process, FrameReader& frame) {
  if (const auto version = frame.take<std::uint32_t>(); version != kFramesVersion) {
    throw Error(
        fmt::format("the Python package speaks protocol {}, and this program speaks {}; install "
                    "the package that came with drover {}",
                    version, kFramesVersion, DROVER_VERSION));
  }
  if (std::exchange(process.greeted, true))
    throw Error(
        "a second process of the command has used tasks; only one can, so start the others as "
        "tasks");
  failed_starts_ = 0;
  if (process.number != kScript) return;
  const auto told = nlohmann::json::parse(frame.rest());
  pool_.set_worker_command(told.at("command"), told.at("script"));
}

void RequestHandler::submit(Process& process, FrameReader& frame) {
  // The order of a braced list is that of the frame.
  Task task{.id = frame.take<Id>(),
            .kind = frame.take<Task::Kind>(),
            .target = frame.take<Id>(),
            .need = frame.take<Need>(),
            .retries = frame.take<std::uint32_t>(),
            .name = log_.number_of(frame.text()),
            .arguments = frame.ids(),
            .futures = frame.ids(),
            .payload = std::string(frame.rest())};
  ++process.futures[task.id];
  scheduler_.submit(process, std::move(task));
}

Value RequestHandler::read_value(Process& process, FrameReader& frame) {
  Value value{.kind = frame.take<Value::Kind>(), .futures = frame.ids(), .host = process.host};
  if (value.kind != Value::Kind::stored) {
    value.bytes = frame.rest();
  } else if (std::erase(process.unsealed, value.extent = frame.take<Extent>()) != 1) {
    throw FrameReader::malformed();
  }
  return value;
}

void RequestHandler::release(Process& process, Id id) {
  const auto found = process.futures.find(id);
  if (found == process.futures.end()) throw FrameReader::malformed();
  if (--found->second == 0) process.futures.erase(found);
  objects_.release(id);
}

void RequestHandler::take_end(Process& process, int status) {
  constexpr int kMostFailedStarts = 100;
  if (!process.greeted && !process.stopping &&
      (status >= 0 || ++failed_starts_ > kMostFailedStarts)) {
    throw Error(
        fmt::format("{} as it started; every host needs the script's Python, packages and folder "
                    "at the same paths",
                    ChildEnded("a worker on " + pool_.hosts()[process.host].name, status).what()));
  }
  for (const Extent& extent : process.unsealed) objects_.free(process.host, extent);
  for (const auto& [id, count] : process.futures) {
    for (std::uint32_t i = 0; i < count; ++i) objects_.release(id);
  }
  scheduler_.lose(process, status);
}

void RequestHandler::release_callers(bool anyway) {
  constexpr std::size_t kEnoughAhead = 20'000;
  constexpr std::size_t kMoreForEachProcess = 256;
  if (!anyway && scheduler_.unfinished() > kEnoughAhead + kMoreForEachProcess * pool_.all().size())
    return;
  for (const auto& [number, question] : held_back_) {
    if (Process* process = pool_.find(number)) pool_.frame(*process, Op::answer).put(question);
  }
  held_back_.clear();
}

}  // namespace drover::tasks
