#include "drover/jobs/resources/gpus.h"

#include <doctest/doctest.h>

#include "support/scratch.h"

namespace drover::test {
namespace {

using Members = std::vector<Groups::Members>;

/// Each worker is "HOST:GPUS", with a letter for each GPU that it sees.
std::vector<Candidate> workers_of(const std::vector<std::string>& layout) {
  std::vector<Candidate> workers;
  for (const std::string& text : layout) {
    VisibleGpus gpus{{}, "there is none", true};
    for (const char uuid : text.substr(2)) gpus.visible.push_back({{uuid}, "card", 0, {uuid}});
    workers.push_back({static_cast<int>(workers.size()), {text.substr(0, 1), text[0] - '0'}, gpus});
  }
  return workers;
}

/// A letter for each worker's GPU, or a dash for its CPU.
std::string bound(const std::vector<std::string>& layout, const GpuRequest& request = {}) {
  std::string letters;
  for (const GpuInfo& gpu : bind_gpus(workers_of(layout), request).gpus)
    letters += gpu.uuid.empty() ? "-" : gpu.uuid;
  return letters;
}

Members grouped(const std::vector<std::string>& layout, const GroupRequest& request = {}) {
  return form_groups(workers_of(layout), bind_gpus(workers_of(layout), {}).gpus, request);
}

Reduction reduction_of(const std::vector<Candidate>& workers) {
  return choose_reduction(workers, bind_gpus(workers, {}).gpus, {0, 1});
}

}  // namespace

TEST_SUITE_BEGIN("jobs");

TEST_CASE("a worker takes a GPU near its cores, unless that would crowd it") {
  const auto bound_on = [](const std::vector<std::vector<int>>& cores) {
    std::vector<Candidate> workers = workers_of(std::vector<std::string>(cores.size(), "0:ab"));
    for (std::size_t i = 0; i < cores.size(); ++i) {
      workers[i].cores = cores[i];
      workers[i].gpus.visible[0].near_cores = {0, 1};
      workers[i].gpus.visible[1].near_cores = {2, 3};
    }
    std::string letters;
    for (const GpuInfo& gpu : bind_gpus(workers, {}).gpus) letters += gpu.uuid;
    return letters;
  };
  CHECK(bound_on({{2}, {0}}) == "ba");
  CHECK(bound_on({{0, 1, 2, 3}, {0}}) == "ba");
  CHECK(bound_on({{2}, {3}}) == "ba");
}

TEST_CASE("workers spread over the GPUs, whatever the launcher lets them see") {
  CHECK(bound({"0:ab", "1:cd", "0:ab", "1:cd"}) == "acbd");  // --gpus-per-node
  CHECK(bound({"0:b", "0:a", "1:c"}) == "bac");              // --gpus-per-task
  CHECK(bound({"0:ab", "0:a"}) == "ba");
  CHECK(bound({"0:ab", "0:ab", "0:ab"}) == "aba");
  CHECK(bound({"0:ab", "0:ab", "0:ab"}, {.workers_per_gpu = 1}) == "ab-");
  CHECK(bound({"0:a", "1:"}) == "a-");
  CHECK(bound({"0:a"}, {DeviceChoice::cpu}) == "-");
}

TEST_CASE("a worker without a GPU is explained, or refused") {
  CHECK(bind_gpus(workers_of({"0:a", "1:", "1:"}), {}).notices ==
        std::vector<std::string>{"cpu for rank 1 on 1 and 1 more, because there is none"});
  CHECK_CONTAINS(error_from([] {
                   bound({"0:a", "1:"}, {DeviceChoice::cuda});
                 }),
                 "rank 1 on 1: there is none");
}

TEST_CASE("groups keep within hosts") {
  const std::vector<std::string> dealt_in_turn{"0:ab", "1:", "0:ab", "1:", "0:"};
  CHECK(grouped(dealt_in_turn) == Members{{0, 2}, {1}, {3}, {4}});
  CHECK(grouped(dealt_in_turn, {.by_host = true}) == Members{{0, 2, 4}, {1, 3}});
  CHECK(grouped(dealt_in_turn, {.size = 3}) == Members{{0, 2, 4}, {1, 3}});
  CHECK(grouped(dealt_in_turn, {.size = 1}).size() == 5);
  CHECK_CONTAINS(error_from([&] { grouped(dealt_in_turn, {.size = 6}); }), "5 workers");
}

TEST_CASE("NCCL needs a GPU for each member") {
  CHECK(reduction_of(workers_of({"0:ab", "0:ab"})).nccl);
  CHECK(!reduction_of(workers_of({"0:", "0:"})).notice);
  std::vector<Candidate> without = workers_of({"0:ab", "0:ab"});
  without[1].gpus.has_nccl = false;
  for (const auto& [workers, reason] :
       {std::pair(workers_of({"0:a", "0:a"}), "share"),
        std::pair(workers_of({"0:a", "0:"}), "has no GPU"), std::pair(without, "without NCCL")}) {
    const Reduction reduction = reduction_of(workers);
    const std::string expected = reason;
    CHECK(!reduction.nccl);
    CHECK_CONTAINS(reduction.notice.value(), expected);
  }
}

TEST_SUITE_END();
}  // namespace drover::test
