// cordon-vm-files: serves the plan's tree to a VM over FUSE. It runs beside QEMU, in its jail.
// Descriptors 3 and up are the sockets of the VM's ports, one for each share.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "backend/vm/files/server.h"
#include "backend/vm/vm_paths.h"
#include "confine/filter.h"
#include "sys/helper.h"
#include "sys/poller.h"

namespace cordon::backend::vm {
namespace {

// The guest asks for a revalidation after each change of Cordon's own. This is for all others.
constexpr std::chrono::seconds kRevalidationPeriod(3);
constexpr int kRevalidationShare = 50;  // it takes at most this fraction of the time

// Answers the whole requests at the front of `bytes`, and returns the rest.
std::string_view answer_requests(Server& server, FdRef port, std::string_view bytes) {
  while (bytes.size() >= sizeof(fuse_in_header)) {
    const uint32_t size = Request(bytes).header().len;
    if (size < sizeof(fuse_in_header) || size > kMaxMessage)
      fail("the machine has sent a malformed request for a file");
    if (size > bytes.size()) break;
    write_all(port, server.handle(bytes.substr(0, size)), "to the machine");
    bytes.remove_prefix(size);
  }
  return bytes;
}

void serve(FdRef port, Caching caching) {
  Server server(open_file(kCurrentDirectory, kView, O_PATH), caching);
  const auto buffer = std::make_unique_for_overwrite<std::array<char, kMaxMessage>>();
  Clock::time_point due = Clock::now() + kRevalidationPeriod;
  for (size_t filled = 0;;) {
    if (const Clock::time_point now = Clock::now(); now >= due) {
      const std::string notifications = server.revalidate();
      due = Clock::now() + std::max<Clock::duration>(kRevalidationPeriod,
                                                     kRevalidationShare * (Clock::now() - now));
      write_all(port, notifications, "to the machine");
    }
    if (!wait_readable(port, std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now())))
      continue;
    const ssize_t count = read(port.get(), buffer->data() + filled, buffer->size() - filled);
    if (count <= 0) return;
    const std::string_view rest = answer_requests(server, port, {buffer->data(), filled + count});
    std::memmove(buffer->data(), rest.data(), rest.size());
    filled = rest.size();
  }
}

// The first connection to end, ends the program.
[[noreturn]] void serve_share(size_t number) noexcept {
  try {
    load_filter(confine::file_server_program());
    serve(static_cast<int>(3 + number), kShares.at(number).caching);
  } catch (const std::exception& error) {
    exit_helper(error.what());
  }
  _exit(0);
}

}  // namespace
}  // namespace cordon::backend::vm

int main(int argc, char** argv) {
  using namespace cordon;
  using namespace cordon::backend;
  return helper_main("cordon-vm-files", [&]() -> int {
    if (argc != 2 || argv[1] != std::string_view(vm::kView))
      fail("cordon-vm-files is started by `cordon run`, not by hand");
    umask(0);  // the VM's kernel has applied the caller's
    for (size_t number = 1; number < vm::kShares.size(); ++number)
      std::thread(vm::serve_share, number).detach();
    vm::serve_share(0);
  });
}
