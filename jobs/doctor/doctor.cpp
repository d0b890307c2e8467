#include "drover/jobs/doctor/doctor.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "drover/core/hdf5.h"
#include "drover/core/mpi.h"
#include "drover/core/text.h"
#include "drover/jobs/doctor/fabric.h"
#include "drover/jobs/doctor/probes.h"
#include "drover/jobs/resources/cores.h"
#include "drover/jobs/resources/hardware.h"

namespace drover {
namespace {

constexpr double kProbeBytes = kProbeFloats * sizeof(float);

/// Every rank is a worker of one group, as in `--sync allreduce`.
class Examination {
 public:
  Examination(Node& node, const JobConfig& config, const JobContext& context)
      : node_(node),
        ranks_(node.transport().locations()),
        config_(config),
        context_(context),
        rendezvous_(node, config.timeout),
        placement_(workers_only(node.size())) {
    config_.stall_timeout = config.timeout;
  }

  void run() {
    say("drover", fmt::format("{}, with {} and HDF5 {}", DROVER_VERSION, mpi::library_version(),
                              hdf5::library_version()));
    const Hardware hardware = list_hardware();
    const std::span<std::byte> bytes = node_.open_window(2 * kProbeFloats * sizeof(float));
    const std::span window(reinterpret_cast<float*>(bytes.data()), 2 * kProbeFloats);
    DeviceContext device_context =
        open_device(node_, rendezvous_, config_, placement_, hardware, bytes);

    if (device_context.group) {
      const Seconds seconds = time_allreduce(node_, device_context, window, config_.timeout);
      rendezvous_.gather({}, "in an allreduce");
      say("allreduce", fmt::format("{} through {}: {}", format_bytes(kProbeBytes),
                                   hardware.nccl[0] ? "NCCL" : "MPI", rate(seconds, 1)));
    } else if (!device_context.device->uses_host_memory() && gpu_backend().has_nccl()) {
      check_lone_nccl(node_, device_context, window, config_.timeout);
      say("allreduce",
          "NCCL starts, sums and ends on one GPU; run this under mpirun to check the links between "
          "ranks");
    } else {
      say("allreduce", "not tried; run this under mpirun to check the links between ranks");
    }
    const Seconds seconds = time_push_and_pull(node_, rendezvous_, window, config_.timeout);
    say("push, pull", fmt::format("{} from each rank to a server on rank 0: {} each way",
                                  format_bytes(kProbeBytes), rate(seconds, node_.size())));
    check_gpus(hardware, *device_context.device);
    if (leads()) context_.console.say("All checks passed.");
    rendezvous_.broadcast({});
  }

 private:
  bool leads() const { return node_.rank() == 0; }

  void say(std::string_view topic, std::string_view text) const {
    if (leads()) context_.console.say(fmt::format("{:<11} {}", topic, text));
  }

  static std::string rate(Seconds seconds, int senders) {
    return fmt::format("{:.2f} ms, {}/s", 1e3 * seconds,
                       format_bytes(senders * kProbeBytes / seconds));
  }

  Hardware list_hardware() {
    const Fabric fabric = probe_fabric();
    RankInfo mine;
    node_.run({[&] {
                mine = {probe_machine(), find_gpus(config_.gpu.device)};
              }},
              config_.timeout, "looking for its GPUs");
    const auto gather = [&](std::string_view text) {
      return rendezvous_.gather(text, "looking for its GPUs");
    };
    const std::vector<RankInfo> rank_infos =
        gather_rank_info(rendezvous_, mine, "looking for its GPUs");
    const auto versions = gather(mine.gpus.visible.empty() ? "" : gpu_backend().versions());
    const auto transports = gather(fabric.transport);
    const auto idle_ports = gather(fabric.has_fast_port && !fabric.uses_fast_port ? "idle" : "");

    JobInfo job_info;
    if (leads()) {
      const Allotment allotment = allot_hardware(config_, {.size = node_.size()}, placement_,
                                                 ranks_, rank_infos, context_.unbinding_advice);
      job_info.hardware = allotment.hardware;
      list_ranks(rank_infos, job_info.hardware, transports);
      for (const std::string& text : std::set(versions.begin(), versions.end())) {
        if (!text.empty()) say("cuda", text);
      }
      for (const std::string& notice : allotment.notices) say("device", notice);
      for (const std::string& warning : allotment.warnings) context_.console.warn(warning);
      warn_of_tcp(idle_ports);
    }
    return share_job_info(rendezvous_, job_info).hardware;
  }

  void list_ranks(const std::vector<RankInfo>& rank_infos, const Hardware& hardware,
                  const std::vector<std::string>& transports) const {
    std::vector<std::vector<std::string>> rows{
        {"rank", "host", "cores", "sees", "device", "MPI transport"}};
    for (int rank = 0; rank < node_.size(); ++rank) {
      const GpuInfo& gpu = hardware.gpus[rank];
      rows.push_back(
          {std::to_string(rank), printable(ranks_[rank].host_name),
           format_cores(rank_infos[rank].machine.cores),
           counted(std::ssize(rank_infos[rank].gpus.visible), "GPU"),
           gpu.uuid.empty() ? "cpu" : printable(gpu.label()) + ", " + format_bytes(gpu.memory),
           node_.size() == 1 ? "none needed" : transports[rank]});
    }
    const std::string table = format_table(rows);
    context_.console.say(std::string_view(table).substr(0, table.size() - 1));
  }

  void warn_of_tcp(const std::vector<std::string>& idle_ports) const {
    const auto idle = std::ranges::find(idle_ports, "idle");
    const bool one_host = std::ranges::count(ranks_, 0, &Location::host) == node_.size();
    if (idle == idle_ports.end() || one_host) return;
    context_.console.warn(fmt::format(
        "{} has an active InfiniBand port, but its MPI uses TCP; use an MPI that was built with "
        "UCX, and give mpirun --mca pml ucx",
        node_.transport().describe(static_cast<int>(idle - idle_ports.begin()))));
  }

  void check_gpus(const Hardware& hardware, Device& device) {
    const double tolerance = config_.gpu.math == Math::fp32   ? 1e-3
                             : config_.gpu.math == Math::tf32 ? 5e-2
                                                              : 0.2;
    double apart = 0;
    const auto compare = [&] {
      apart = disagreement_with_cpu(device);
      if (apart <= tolerance) return;
      throw Error(fmt::format(
          "{} of {} disagrees with the CPU: after a few training steps their weights are apart by "
          "{:.2g} of the distance moved, where {:g} is allowed; do not train on it",
          device.name(), node_.transport().describe(node_.rank()), apart, tolerance));
    };
    if (!device.uses_host_memory()) node_.run({compare}, config_.timeout, "training on its GPU");
    for (const std::string& text :
         rendezvous_.gather(fmt::format("{}", apart), "training on its GPU")) {
      apart = std::max(apart, parse_real(text).value_or(0));
    }
    const auto checked = node_.size() - std::ranges::count(hardware.gpus, "", &GpuInfo::uuid);
    if (checked == 0) return;
    say("training", fmt::format("on the GPUs of {}, it agrees with the CPU to {:.1e}",
                                counted(checked, "rank"), apart));
  }

  Node& node_;
  const std::vector<Location>& ranks_;
  JobConfig config_;
  const JobContext& context_;
  Rendezvous rendezvous_;
  Placement placement_;
};

}  // namespace

std::optional<Error> doctor(Transport& transport, Clock& clock, const JobConfig& config,
                            const JobContext& context) {
  Node node(transport, clock, {config.timeout, context.interrupted, context.abandon});
  return node.conduct([&] { Examination(node, config, context).run(); });
}

}  // namespace drover
