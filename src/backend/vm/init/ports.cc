#include "backend/vm/init/ports.h"

#include <thread>

#include "base/error.h"
#include "base/path.h"
#include "sys/files.h"
#include "sys/poller.h"

namespace cordon::backend::vm {

// Polls, as a virtio-serial port appears shortly after its driver loads, and connects later still.
Fd open_port(int number) {
  using namespace std::chrono_literals;
  for (const auto deadline = Clock::now() + 8s; Clock::now() < deadline;
       std::this_thread::sleep_for(2ms)) {
    for (const auto& [name, type] :
         list_directory(open_file(kCurrentDirectory, "/dev", kOpenDirectory))) {
      if (!name.starts_with("vport") || !name.ends_with(fmt::format("p{}", number))) continue;
      Fd port = try_open(kCurrentDirectory, join("/dev", name), O_RDWR);
      if (port && !wait_readable(port, {})) return port;
    }
  }
  fail(
      "the kernel finds no virtio-serial port; it needs the modules virtio_mmio and "
      "virtio_console");
}

}  // namespace cordon::backend::vm
