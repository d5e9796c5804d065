#include "backend/registry.h"

#include <algorithm>
#include <array>

#include "backend/chroot/chroot_backend.h"
#include "backend/containerd/containerd_backend.h"
#include "backend/docker/docker_backend.h"
#include "backend/ec2/ec2_backend.h"
#include "backend/gvisor/gvisor_backend.h"
#include "backend/kubernetes/kubernetes_backend.h"
#include "backend/landlock/landlock_backend.h"
#include "backend/namespace/namespace_backend.h"
#include "backend/nspawn/nspawn_backend.h"
#include "backend/podman/podman_backend.h"
#include "backend/ssh/ssh_backend.h"
#include "backend/vagrant/vagrant_backend.h"
#include "backend/vm/vm_backend.h"
#include "base/text.h"

namespace cordon::backend {

std::span<const Backend* const> all_backends() {
  static const std::array kAll = {
      // Landlock comes after the namespace backends: it stages in a copy, and copying a real
      // project takes longer than creating namespaces.
      &chroot_backend(),     &namespace_backend(), &landlock_backend(),   &nspawn_backend(),
      &containerd_backend(), &podman_backend(),    &gvisor_backend(),     &docker_backend(),
      &vm_backend(),         &ssh_backend(),       &kubernetes_backend(), &vagrant_backend(),
      &ec2_backend(),
  };
  return kAll;
}

const Backend& backend_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Backend* backend : all_backends()) {
    if (names.emplace_back(backend->spec().name) == name) return *backend;
  }
  fail("there is no backend '{}'; this Cordon has: {}", name, join_strings(names, ", "));
}

// Accepts the options of any backend, because the user's settings may hold options for one backend
// while another runs.
void check_backend_options(const policy::Policy& policy) {
  for (const auto& [key, value] : policy.backend_options) {
    std::vector<std::string> known;
    for (const Backend* backend : all_backends()) {
      for (const std::string_view each : split(backend->spec().options, ' '))
        if (std::ranges::count(known, each) == 0) known.emplace_back(each);
    }
    if (std::ranges::count(known, key) == 0)
      fail("no backend has the option '{}'; there are {}", key, join_strings(known, ", "));
  }
}

}  // namespace cordon::backend
