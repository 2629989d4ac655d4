#include "engine/hostccl/transport.h"

#include <sys/stat.h>

#include <fstream>
#include <string>

#include "engine/hostccl/environment.h"
#include "engine/hostccl/error.h"

namespace llmbench::hostccl {
namespace {

// torchrun's workers inherit the variables of a launcher above it, but are not its tasks.
bool can_start_mpi() {
  return !variable("PMIX_RANK").empty() && variable("TORCHELASTIC_RUN_ID").empty();
}

bool spans_machines() {
  const std::string size = variable("OMPI_COMM_WORLD_SIZE");
  if (!size.empty()) return size != variable("OMPI_COMM_WORLD_LOCAL_SIZE");
  return variable("SLURM_STEP_NUM_NODES", "1") != "1";
}

}  // namespace

Transport choose_transport() {
  const std::string choice = variable("HOSTCCL_TRANSPORT", "auto");
  if (choice == "shm") return Transport::shared_memory;
  if (choice == "auto")
    return can_start_mpi() && spans_machines() ? Transport::mpi : Transport::shared_memory;
  if (choice != "mpi") throw Error(ncclInvalidUsage, "HOSTCCL_TRANSPORT must be auto, shm or mpi");
  if (!can_start_mpi()) {
    throw Error(ncclInvalidUsage,
                "between machines, CPU ranks need MPI, which only mpirun and srun --mpi=pmix can "
                "start");
  }
  return Transport::mpi;
}

uint64_t machine_id() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return std::hash<std::string>{}(boot + std::to_string(network.st_ino)) | 1;
}

}  // namespace llmbench::hostccl
