#include <algorithm>
#include <utility>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/tensors.h"
#include "drover/jobs/train/archive.h"
#include "drover/workers/orders.h"

namespace drover {
namespace {

class DenseArchive final : public Archive {
 public:
  DenseArchive(ControlRpc& rpc, const Plan& plan, StartingPoint& start, Console& console)
      : rpc_(rpc),
        node_(rpc.node()),
        plan_(plan),
        model_(plan.model.value()),
        start_(start),
        writers_line_(node_, {plan.config.stall_timeout, plan.config.timeout}, Channel::archive),
        parts_(writers_line_, plan.sharded_model(), plan.config, console) {}

  ModelWriter untrained() override {
    return [this](const hdf5::Object& file) {
      write_tensors(file.open("model"), model_.buffers(), start_.buffers);
      write_arrays(file, model_, plan_.hyperparameters.state_names, start_.arrays);
    };
  }

  void load() override {
    if (start_.arrays.empty() && !plan_.replicated && parts_.possible()) {
      parts_.load(start_.manifest.progress);
    } else {
      send_shards();
    }
    if (start_.same_workers) load_own_arrays();
  }

  bool can_hold() override {
    const std::size_t floats =
        (1 + plan_.hyperparameters.state_names.size()) * plan_.sharding.size();
    return plan_.replicated ||
           !ParallelCheckpoint::wanted(plan_.config, static_cast<double>(floats * sizeof(float))) ||
           !parts_.possible();
  }

  Snapshot take(Progress progress, Occasion occasion) override {
    const ModelWriter shards = can_hold() ? copy_shards(progress) : parts_.take(progress, false);
    // Each worker's own arrays are as large as the model, so rank 0 holds them all only if that is
    // little.
    constexpr std::size_t kMostFloatsHeld = std::size_t{1} << 27U;
    const std::vector<OwnArray> own =
        occasion == Occasion::servers_only ? std::vector<OwnArray>() : own_arrays();
    const bool streams = own.size() * plan_.sharding.size() > kMostFloatsHeld;
    ModelArrays held;
    while (!streams && held.size() < own.size()) held.push_back(fetch(own[held.size()]));

    const auto write_all =
        [=, this, buffers = start_.buffers,
         kept = std::make_shared<ModelArrays>(std::move(held))](const hdf5::Object& file) {
          shards(file);
          require_finite(buffers, progress.steps);
          write_tensors(file.open("model"), model_.buffers(), buffers);
          for (std::size_t i = 0; i < own.size(); ++i) {
            const hdf5::Object group =
                file.has(own[i].group) ? file.open(own[i].group) : file.create_group(own[i].group);
            write_tensors(group.create_group(std::to_string(own[i].worker)), model_.parameters(),
                          streams ? fetch(own[i]) : (*kept)[i]);
          }
        };
    return {write_all, streams};
  }

 private:
  /// An array that a worker keeps for itself.
  struct OwnArray {
    int worker;
    std::size_t number;  // As in wire::SaveOwnArray.
    std::string group;   // In the file.
    Range part;          // Of the model.
  };

  std::vector<OwnArray> own_arrays() const {
    const auto& local = plan_.hyperparameters.local;
    const std::vector<std::string> names =
        local ? local->state_names() : std::vector<std::string>();
    std::vector<OwnArray> all;
    for (int worker = 0; worker < plan_.workers(); ++worker) {
      if (plan_.config.compression.lossy())
        all.push_back({worker, 0, "residuals", plan_.part_of(worker)});
      for (std::size_t i = 0; i < names.size(); ++i)
        all.push_back({worker, i + 1, "local_" + names[i], {0, plan_.sharding.size()}});
    }
    return all;
  }

  void send_shards() {
    if (start_.arrays.empty())
      start_.read_whole_arrays(checkpoint_at(plan_.config.out), model_, plan_.sharding.size());
    const ModelArrays arrays = std::move(start_.arrays);
    int shard = 0;
    for (const int rank : plan_.holders()) {
      const Range range = plan_.sharding.range_of(plan_.replicated ? 0 : shard++);
      Payload image = node_.transport().buffer(arrays.size() * range.size() * sizeof(float));
      pack_image(arrays, range, image.as<float>());
      node_.send(rank, wire::Load{start_.manifest.progress}, std::move(image));
    }
    rpc_.collect(plan_.holders(), &wire::Loaded::shard, "the model to load",
                 [](const wire::Loaded&, const Payload&) {});
  }

  ModelWriter copy_shards(Progress progress) {
    const auto arrays = std::make_shared<ModelArrays>(1 + plan_.hyperparameters.state_names.size());
    for (std::vector<float>& array : *arrays) array.resize(plan_.sharding.size());
    const auto place = [&](const wire::Saved& saved, const Payload& image) {
      require_progress(saved.shard, saved.progress, progress);
      const Range range = plan_.sharding.range_of(static_cast<int>(saved.shard));
      unpack_image(image.as<float>(arrays->size() * range.size()), range, *arrays);
    };
    rpc_.ask_all(plan_.sharding.ranks(), wire::Save{}, &wire::Saved::shard, "a shard to save",
                 place);
    return [this, arrays, progress](const hdf5::Object& file) {
      for (const std::vector<float>& array : *arrays) require_finite(array, progress.steps);
      write_arrays(file, model_, plan_.hyperparameters.state_names, *arrays);
    };
  }

  /// A lost worker's is zero.
  std::vector<float> fetch(const OwnArray& own) {
    std::vector<float> whole(plan_.sharding.size());
    const std::span<float> part = own.part.of(std::span(whole));
    if (const auto answer =
            rpc_.ask<wire::OwnArray>(plan_.placement.workers[own.worker],
                                     wire::SaveOwnArray{own.number}, "a worker's state to save"))
      std::ranges::copy(answer->payload.as<float>(part.size()), part.begin());
    return whole;
  }

  void load_own_arrays() {
    for (const OwnArray& own : own_arrays()) {
      std::vector<float> whole(plan_.sharding.size());
      read_checkpoint(checkpoint_at(plan_.config.out), [&](const hdf5::Object& file) {
        if (file.has(own.group))
          read_tensors(file.open(own.group).open(std::to_string(own.worker)), model_.parameters(),
                       whole);
      });
      rpc_.ask<wire::OwnArray>(plan_.placement.workers[own.worker], wire::LoadOwnArray{own.number},
                               "a worker's state to load",
                               node_.transport().copy_of(own.part.of(std::span(whole))));
    }
  }

  ControlRpc& rpc_;
  Node& node_;
  const Plan& plan_;
  const Model& model_;
  StartingPoint& start_;
  ControlRpc writers_line_;  // For the thread that writes.
  ParallelCheckpoint parts_;
};

}  // namespace

std::unique_ptr<Archive> make_dense_archive(ControlRpc& rpc, const Plan& plan, StartingPoint& start,
                                            Console& console) {
  return std::make_unique<DenseArchive>(rpc, plan, start, console);
}

}  // namespace drover
