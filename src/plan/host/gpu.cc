#include "plan/host/gpu.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon::plan {
namespace {

// Compute devices only. /dev/dri/card* and nvidia-modeset would let a workload take over a display.
constexpr std::array kDevicePatterns = {
    "/dev/nvidia[0-9]*", "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools",
    "/dev/dri/renderD*", "/dev/kfd",       "/dev/dxg"};
constexpr std::array kDescriptions = {"/sys/module/nvidia", "/sys/module/nvidia_uvm",
                                      "/sys/module/amdgpu", "/sys/class/kfd/kfd",
                                      "/sys/devices/system/node"};
constexpr std::array kLibraryDirectories = {"/usr/lib/wsl/lib", "/usr/lib/x86_64-linux-gnu",
                                            "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"};
constexpr std::array kLibraryPatterns = {"libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*",
                                         "libnvcuvid.so*", "libdxcore.so"};

std::vector<std::string> matching(std::string_view directory, const auto& patterns) {
  std::vector<std::string> paths;
  const Fd listing = try_open(kCurrentDirectory, std::string(directory), kOpenDirectory);
  for (const DirectoryEntry& entry :
       listing ? list_directory(listing) : std::vector<DirectoryEntry>()) {
    const auto fits = [&](std::string_view pattern) { return name_matches(pattern, entry.name); };
    if (std::ranges::any_of(patterns, fits)) paths.push_back(join(directory, entry.name));
  }
  return paths;
}

void add_description(const std::string& path, GpuFacts& facts) {
  if (ResolvedPath directory = resolve_path(path);
      directory.is_directory() && is_within(directory.path, "/sys"))
    facts.descriptions.push_back(std::move(directory));
}

void add_part(std::string_view kind, const std::string& path, GpuFacts& facts) {
  const std::string name = join(kind, base_name(path));
  const ResolvedPath file = resolve_path(path);
  if (file.exists() && S_ISREG(file.status.st_mode) &&
      std::ranges::count(facts.driver_parts, name, &GpuFacts::Part::name) == 0)
    facts.driver_parts.push_back({name, file});
}

}  // namespace

GpuFacts gather_gpu_facts() {
  GpuFacts facts;
  for (const std::string_view pattern : kDevicePatterns) {
    for (const std::string& path : matching(parent_of(pattern), std::array{base_name(pattern)})) {
      const ResolvedPath device = resolve_path(path);
      if (!device.exists() || !S_ISCHR(device.status.st_mode)) continue;
      facts.devices.push_back(device);
      if (parent_of(path) != "/dev/dri") continue;
      const dev_t number = device.status.st_rdev;
      add_description(fmt::format("/sys/dev/char/{}:{}/device", major(number), minor(number)),
                      facts);
      add_description(fmt::format("/sys/class/drm/{}/device", base_name(path)), facts);
    }
  }
  if (facts.devices.empty())
    fail(
        "--gpu: this machine has no GPU device, such as /dev/nvidia0, /dev/kfd or "
        "/dev/dri/renderD128");
  for (const char* path : kDescriptions) add_description(path, facts);
  for (const char* directory : kLibraryDirectories) {
    for (const std::string& path : matching(directory, kLibraryPatterns))
      add_part("lib", path, facts);
  }
  for (const char* path : {"/usr/bin/nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi"})
    add_part("bin", path, facts);
  return facts;
}

}  // namespace cordon::plan
