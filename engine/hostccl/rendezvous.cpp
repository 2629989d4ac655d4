#include "engine/hostccl/rendezvous.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "engine/hostccl/environment.h"
#include "engine/hostccl/error.h"
#include "engine/hostccl/segment.h"

namespace llmbench::hostccl {
namespace {

struct Greeting {
  int size;
  int rank;
};

class Address {
 public:
  explicit Address(uint64_t id) {
    // The leading zero byte makes the name abstract: it leaves no file behind.
    const std::string name = "hostccl-" + std::to_string(id);
    name.copy(address_.sun_path + 1, name.size());
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  static constexpr socklen_t length = sizeof(sockaddr_un);

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
};

// Rank 0's answer: a descriptor, or else why there is none.
struct Envelope {
  char failure[256] = {};
  iovec payload{failure, sizeof failure - 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{.msg_iov = &payload,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = sizeof control};
};

Descriptor open_socket() {
  Descriptor endpoint(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (endpoint.get() < 0) throw Error::from_errno("cannot open a socket");
  return endpoint;
}

// Abstract sockets have no permissions, so each end checks the other.
bool is_same_user(const Descriptor& peer) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  return getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0 &&
         credentials.uid == geteuid();
}

// NCCL 2.12 to 2.18 set a segment's size without reserving its pages. With too small a /dev/shm,
// a rank then dies of SIGBUS when it first touches a page for which there is no room.
bool reserves_pages() {
  return !is_switched("HOSTCCL_SHM", "reserve", "sparse");
}

Descriptor create_shared_file(size_t bytes) {
  Descriptor file(open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (file.get() < 0) throw Error::from_errno("cannot create a file in /dev/shm");
  const auto length = static_cast<off_t>(bytes);
  if (ftruncate(file.get(), length) != 0) throw Error::from_errno("cannot size a file in /dev/shm");
  int error = reserves_pages() ? EINTR : 0;
  while (error == EINTR) error = posix_fallocate(file.get(), 0, length);
  if (error != 0) {
    struct statvfs space{};
    fstatvfs(file.get(), &space);
    throw Error::from_errno("cannot reserve " + std::to_string(bytes) +
                                " bytes in /dev/shm, which has " +
                                std::to_string(space.f_bavail * space.f_frsize) + " free",
                            error);
  }
  return file;
}

std::vector<Descriptor> await_guests(uint64_t id, int size) {
  const Descriptor listener = open_socket();
  if (bind(listener.get(), Address(id).get(), Address::length) != 0 ||
      listen(listener.get(), max_ranks) != 0) {
    throw Error::from_errno("cannot act as rank 0 of this unique id");
  }
  std::vector<Descriptor> guests;
  std::vector<int> ranks;
  while (std::ssize(guests) < size - 1) {
    Descriptor guest(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (guest.get() < 0 && errno == EINTR) continue;
    if (guest.get() < 0) throw Error::from_errno("cannot accept a rank");
    Greeting greeting{};
    if (!is_same_user(guest) ||
        TEMP_FAILURE_RETRY(recv(guest.get(), &greeting, sizeof greeting, 0)) != sizeof greeting) {
      continue;
    }
    if (greeting.size != size || std::ranges::count(ranks, greeting.rank) > 0) {
      throw Error(ncclInvalidUsage, "rank " + std::to_string(greeting.rank) +
                                        " joined twice, or with another number of ranks");
    }
    ranks.push_back(greeting.rank);
    guests.push_back(std::move(guest));
  }
  return guests;
}

// If the file cannot be made, every rank must be able to say why: any may be the first to be heard.
Descriptor create_or_tell(size_t bytes, const std::vector<Descriptor>& guests) {
  try {
    return create_shared_file(bytes);
  } catch (const Error& error) {
    for (const Descriptor& guest : guests) {
      send(guest.get(), error.what(), std::strlen(error.what()), MSG_NOSIGNAL);
    }
    throw;
  }
}

Descriptor host(uint64_t id, int size, size_t bytes) {
  const std::vector<Descriptor> guests = await_guests(id, size);
  Descriptor file = create_or_tell(bytes, guests);
  for (const Descriptor& guest : guests) {
    Envelope envelope;
    cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
    *header = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    const int fd = file.get();
    std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
    if (TEMP_FAILURE_RETRY(sendmsg(guest.get(), &envelope.message, MSG_NOSIGNAL)) < 0) {
      throw Error(ncclRemoteError, "a rank left while the communicator was forming");
    }
  }
  return file;
}

Descriptor visit(uint64_t id, Greeting greeting) {
  using std::chrono::milliseconds;
  const Descriptor endpoint = open_socket();
  for (milliseconds pause{1}; connect(endpoint.get(), Address(id).get(), Address::length) != 0;
       pause = std::min(2 * pause, milliseconds{50})) {
    if (errno != ECONNREFUSED && errno != EINTR) throw Error::from_errno("cannot reach rank 0");
    std::this_thread::sleep_for(pause);
  }
  Envelope envelope;
  const bool answered =
      is_same_user(endpoint) &&
      TEMP_FAILURE_RETRY(send(endpoint.get(), &greeting, sizeof greeting, MSG_NOSIGNAL)) > 0 &&
      TEMP_FAILURE_RETRY(recvmsg(endpoint.get(), &envelope.message, MSG_CMSG_CLOEXEC)) > 0;
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  if (!answered || header == nullptr) {
    const std::string cause = envelope.failure;
    throw Error(ncclRemoteError,
                "rank 0 could not form the communicator" + (cause.empty() ? "" : ": " + cause));
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return Descriptor(fd);
}

}  // namespace

Descriptor meet(uint64_t id, int size, int rank, size_t bytes) {
  constexpr rlimit no_core_file{};
  if (!reserves_pages()) setrlimit(RLIMIT_CORE, &no_core_file);  // that death is asked for
  return rank == 0 ? host(id, size, bytes) : visit(id, {size, rank});
}

}  // namespace llmbench::hostccl
