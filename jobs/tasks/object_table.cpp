#include "drover/jobs/tasks/object_table.h"

#include <algorithm>
#include <utility>

#include "drover/jobs/tasks/value_files.h"

namespace drover::tasks {
namespace {

/// What a value takes of a host's memory.
std::uint64_t in_pages(std::uint64_t bytes) {
  constexpr std::uint64_t kPage = 4096;
  return round_up(bytes, kPage);
}

}  // namespace

ObjectTable::ObjectTable(ProcessPool& pool, Post post, TasksSummary& totals)
    : pool_(pool), post_(std::move(post)), totals_(totals), stores_(pool.hosts().size()) {}

ObjectTable::Copy* ObjectTable::Object::copy_on(int host) const {
  if (kind != Value::Kind::stored) return nullptr;
  const auto found = std::ranges::find(details->copies, host, &Copy::host);
  return found == details->copies.end() ? nullptr : &*found;
}

ObjectTable::Object& ObjectTable::at(Id id) {
  const auto found = objects_.find(id);
  if (found == objects_.end())
    throw Error(
        "a process used a future whose value has been freed; pass futures only through Drover");
  return found->second;
}

void ObjectTable::declare(Id id) {
  if (!objects_.try_emplace(id).second) throw FrameReader::malformed();
}

void ObjectTable::set(Id id, Value value) {
  Object& object = at(id);
  object.kind = value.kind;
  object.bytes = std::move(value.bytes);
  for (const Id inner : value.futures) hold(inner);
  if (!value.futures.empty()) object.more().futures = std::move(value.futures);
  if (value.kind == Value::Kind::stored)
    object.more().copies = {{value.host, value.extent, Copy::State::whole}};
  tell_watchers(id);
}

void ObjectTable::release(Id id) {
  if (Object& object = at(id); object.references > 1) {
    --object.references;
    return;
  }
  for (std::vector<Id> going{id}; !going.empty();) {  // Values may nest to any depth.
    const Id next = going.back();
    going.pop_back();
    Object& object = at(next);
    if (--object.references > 0) continue;
    if (object.tracked) freed_.push_back(next);
    if (const Details* details = object.details.get()) {
      going.insert(going.end(), details->futures.begin(), details->futures.end());
      for (const Copy& copy : details->copies) free(copy.host, copy.extent);
    }
    objects_.erase(next);
  }
}

std::optional<Value> ObjectTable::failure(Id id) {
  Object& object = at(id);
  if (object.kind < Value::Kind::raised || object.kind == Value::Kind::pending) return std::nullopt;
  return Value{object.kind, object.bytes, object.more().futures};
}

std::uint64_t ObjectTable::bytes_on(Id id, int host) {
  const Copy* copy = at(id).copy_on(host);
  return copy == nullptr ? 0 : copy->extent.bytes;
}

Extent ObjectTable::allocate(int host, std::uint64_t bytes) {
  Store& store = stores_[host];
  const bool spills = store.memory_used + in_pages(bytes) > pool_.hosts()[host].store_bytes;
  if (spills) totals_.bytes_spilled += bytes;
  if (!spills)
    totals_.peak_store_bytes =
        std::max(totals_.peak_store_bytes, store.memory_used += in_pages(bytes));
  const std::uint64_t file = spills ? 1 : 0;
  return {store.files.at(file).allocate(round_up(bytes, kExtentAlignment)), bytes, file};
}

void ObjectTable::free(int host, const Extent& extent) {
  Store& store = stores_[host];
  if (extent.on_disk == 0) store.memory_used -= in_pages(extent.bytes);
  store.files.at(extent.on_disk).free(extent.offset, round_up(extent.bytes, kExtentAlignment));
  post_(host, Message::of(wire::Discard{extent}));
}

bool ObjectTable::bring(Id id, int host) {
  Object& object = at(id);
  if (object.kind != Value::Kind::stored) return true;
  if (const Copy* copy = object.copy_on(host)) return copy->state == Copy::State::whole;
  std::vector<Copy>& copies = object.details->copies;
  copies.push_back({host, allocate(host, copies.front().extent.bytes), Copy::State::wanted});
  hold(id);  // Until it has come.
  ++copies_in_flight_;
  begin_copies(id);
  return false;
}

/// Each whole copy feeds about two others at a time, so a value that all hosts want spreads as a
/// tree.
void ObjectTable::begin_copies(Id id) {
  Details& details = *at(id).details;
  std::vector<Copy> sources;
  std::ranges::copy_if(details.copies, std::back_inserter(sources),
                       [](const Copy& copy) { return copy.state == Copy::State::whole; });
  std::size_t on_their_way =
      std::ranges::count(details.copies, Copy::State::on_its_way, &Copy::state);
  for (Copy& copy : details.copies) {
    if (copy.state != Copy::State::wanted || on_their_way >= 2 * sources.size()) continue;
    const Copy& source = sources[details.copies_begun++ % sources.size()];
    copy.state = Copy::State::on_its_way;
    ++on_their_way;
    post_(copy.host,
          Message::of(wire::Copy<Channel::worker>{
              id, copy.host, pool_.hosts()[source.host].agent_rank, source.extent, copy.extent}));
  }
}

void ObjectTable::note_copied(Id id, int host) {
  Copy& copy = *at(id).copy_on(host);
  copy.state = Copy::State::whole;
  totals_.bytes_copied += copy.extent.bytes;
  --copies_in_flight_;
  begin_copies(id);
  tell_watchers(id);
  release(id);
}

void ObjectTable::write(FrameWriter& frame, Id id, int host) {
  Object& object = at(id);
  frame.put(id).put(object.kind);
  if (const Copy* copy = object.copy_on(host)) {
    frame.put(std::uint32_t{sizeof(Extent)}).put(copy->extent);
  } else {
    frame.put(static_cast<std::uint32_t>(object.bytes.size())).append(object.bytes);
  }
}

void ObjectTable::watch(Id id, ProcessNumber process, bool fetch) {
  if (!is_ready(id) || !tell(id, {process, fetch}))
    at(id).more().watchers.push_back({process, fetch});
}

/// Returns false if the watcher must wait for a copy.
bool ObjectTable::tell(Id id, const Watcher& watcher) {
  Process* process = pool_.find(watcher.process);
  if (process == nullptr) return true;
  const bool only_news = !watcher.fetch && is_stored(id);
  if (!only_news && !bring(id, process->host)) return false;
  FrameWriter frame = pool_.frame(*process, Op::value);
  if (only_news) {
    frame.put(id).put(Value::Kind::pending).put(std::uint32_t{0});
  } else {
    write(frame, id, process->host);
  }
  return true;
}

void ObjectTable::tell_watchers(Id id) {
  Object& object = at(id);
  if (!object.details) return;
  Details& details = *object.details;
  std::erase_if(details.watchers, [&](const Watcher& watcher) { return tell(id, watcher); });
  if (details.watchers.empty() && details.copies.empty() && details.futures.empty())
    object.details.reset();
}

}  // namespace drover::tasks
