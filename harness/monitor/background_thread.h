#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <thread>
#include <utility>

namespace llmbench::harness {

// A thread that blocks every signal from its first instruction, so that signals still reach the
// thread that waits for them.
inline std::thread start_background_thread(std::function<void()> work) {
  struct BlockedSignals {
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::thread(std::move(work));
}

}  // namespace llmbench::harness
