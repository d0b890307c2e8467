#include "drover/jobs/resources/rank_info.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "drover/core/text.h"

namespace drover {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CgroupLimits, cores, cpu_group, memory, memory_group)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CpuPlace, core, socket)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, cores, unbound_cores, cgroup, requested_threads,
                                   threads_are_bound, free_memory, address_space,
                                   address_space_used, places, has_bf16)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuInfo, uuid, name, memory, bus_id, near_cores, has_bf16)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VisibleGpus, visible, why_none, has_nccl, has_cudnn)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shape, channels, height, width, is_image)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, mean, scale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Moments, count, origin, sum, squares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelShape, extents)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, storage, shape, rows, label_shape, weight,
                                   binary_labels, one_hot, negative_labels, whole_labels, labels,
                                   targets, channels, squared_inputs, main_effects)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profiles, train, test, validation)
void to_json(nlohmann::json& text, const Schema& schema) {
  text = schema.json();
}
void from_json(const nlohmann::json& text, Schema& schema) {
  schema = Schema::from_json(text.get<std::string>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, storage, shape, classes, schema, target_scalings,
                                   channels, label_shape, loss, weight_scale, class_weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, steps, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Inheritance, found, problem, split_by_contents, start)
namespace rl {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Spaces, frame, bytes, stack, choices, low, high, parts, extra,
                                   masked, tabular)
}  // namespace rl
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankInfo, machine, gpus, profiles, schema, data_memory, noise,
                                   squared_values, stored_values, streams, fingerprint, client_rows,
                                   test_labels, spaces, warnings, module)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ServerCores, threads, own_cores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hardware, threads, own_cores, gpus, groups, nccl, servers,
                                   actor_gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobInfo, hardware, problem, rows, client_rows, test_rows,
                                   imbalanced, fingerprint, validation_rows, train_targets,
                                   test_targets, mean_squared_row, main_effects, noise,
                                   mean_squared_value, table_limits, positions, spaces, start,
                                   module)

namespace {

// CBOR keeps doubles exact, and takes text in any encoding.
template <class T>
std::string encode(const T& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return bytes;
}

template <class T>
T decode(std::string_view bytes) {
  return nlohmann::json::from_cbor(bytes).get<T>();
}

}  // namespace

std::vector<std::string> pool_warnings(const std::vector<RankInfo>& rank_infos) {
  Warnings all;
  for (const RankInfo& info : rank_infos) {
    for (const auto& [text, cases] : info.warnings) all[text] += cases;
  }
  std::vector<std::string> lines;
  for (const auto& [text, cases] : all)
    lines.push_back(cases > 0 ? text + ": " + format_count(cases) : text);
  return lines;
}

LabelCounts count_labels(const Dataset& data) {
  LabelCounts counts;
  data.for_each_block([&](const Dataset& block) {
    for (std::size_t row = 0; row < block.rows() && counts.size() <= Profile::kMaxClasses; ++row)
      ++counts[main_label(block.labels_of(row))];
  });
  return counts.size() <= Profile::kMaxClasses ? counts : LabelCounts();
}

bool is_imbalanced(const LabelCounts& counts) {
  std::size_t most = 0;
  std::size_t next = 0;
  for (const auto& [label, rows] : counts) {
    next = std::max(next, std::min(most, rows));
    most = std::max(most, rows);
  }
  return most > 2 * next;
}

std::vector<RankInfo> gather_rank_info(Rendezvous& rendezvous, const RankInfo& mine,
                                       std::string_view activity) {
  std::vector<RankInfo> rank_infos;
  for (const std::string& bytes : rendezvous.gather(encode(mine), activity))
    rank_infos.push_back(decode<RankInfo>(bytes));
  return rank_infos;
}

JobInfo share_job_info(Rendezvous& rendezvous, const JobInfo& job_info) {
  return decode<JobInfo>(rendezvous.broadcast(encode(job_info)));
}

std::vector<double> share_numbers(Rendezvous& rendezvous, const std::vector<double>& numbers) {
  return decode<std::vector<double>>(rendezvous.broadcast(encode(numbers)));
}

Inheritance share_inheritance(Rendezvous& rendezvous, const Inheritance& inheritance) {
  return decode<Inheritance>(rendezvous.broadcast(encode(inheritance)));
}

void report_warnings(Rendezvous& rendezvous, const Warnings& mine, Console& console) {
  for (const std::string& warning :
       pool_warnings(gather_rank_info(rendezvous, {.warnings = mine}, "counting what it ignored")))
    console.warn(warning);
}

std::vector<std::string> share_texts(Rendezvous& rendezvous, std::string_view mine,
                                     std::string_view activity) {
  return decode<std::vector<std::string>>(
      rendezvous.broadcast(encode(rendezvous.gather(mine, activity))));
}

}  // namespace drover
