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

namespace cordon {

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
    if (names.emplace_back(backend->guarantees().backend) == name) return *backend;
  }
  fail("there is no backend '{}'; this Cordon has: {}", name, join_strings(names, ", "));
}

// Accepts the options of any backend, because the user's settings may hold options for one backend
// while another runs.
void check_backend_options(const Policy& policy) {
  for (const auto& [key, value] : policy.backend_options) {
    std::vector<std::string> known;
    for (const Backend* backend : all_backends()) {
      for (const std::string_view each : split(backend->guarantees().options, ' '))
        if (std::ranges::count(known, each) == 0) known.emplace_back(each);
    }
    if (std::ranges::count(known, key) == 0)
      fail("no backend has the option '{}'; there are {}", key, join_strings(known, ", "));
  }
}

BackendChoice::BackendChoice(const Policy& policy, const Place& place) : policy_(policy) {
  check_backend_options(policy);
  if (policy.backend) {
    remaining_ = {&backend_named(*policy.backend).variant(place)};
    return;
  }
  for (const Backend* backend : all_backends()) {
    const Guarantees guarantees = backend->guarantees();
    if (!guarantees.is_remote() && guarantees.risk() >= policy.risk.value_or(Risk::medium))
      remaining_.push_back(backend);
  }
}

Plan BackendChoice::plan(const Facts& facts, bool by_trying) {
  while (!remaining_.empty()) {
    const Guarantees guarantees = backend().guarantees();
    Plan plan;
    try {
      plan = make_plan(policy_, facts, guarantees);
    } catch (const Unsupported& unsupported) {
      if (policy_.backend) refuse_named(unsupported, facts);
      if (first_unsupported_.empty())
        first_unsupported_ =
            fmt::format("the {} backend {}", guarantees.backend, unsupported.what());
      remaining_.erase(remaining_.begin());
      is_checked_ = false;
      continue;
    }
    if (!std::exchange(is_checked_, true) && !(by_trying && policy_.backend)) {
      if (const std::optional<std::string> obstacle = backend().obstacle(facts.place, by_trying)) {
        rule_out(*obstacle);
        continue;
      }
    }
    backend().complete(plan);
    if (!obstacles_.empty())
      plan.notices.push_back(
          fmt::format("using the {} backend, as {} cannot run here; `cordon doctor` says why",
                      guarantees.backend, obstacles_.front().first));
    return plan;
  }
  refuse_all();
}

void BackendChoice::rule_out(const std::string& reason) {
  obstacles_.emplace_back(backend().guarantees().backend, reason);
  remaining_.erase(remaining_.begin());
  is_checked_ = false;
}

void BackendChoice::refuse_named(const Unsupported& unsupported, const Facts& facts) const {
  std::vector<std::string> able;
  for (const Backend* other : all_backends()) {
    // Skip local backends too if the image's facts are missing, as their plans would prove nothing.
    if (other->guarantees().is_remote() || (policy_.image && !facts.image)) continue;
    try {
      able.emplace_back(make_plan(policy_, facts, other->guarantees()).guarantees.backend);
    } catch (const Error&) {
      continue;
    }
  }
  fail("the {} backend {}{}", backend().guarantees().backend, unsupported.what(),
       able.empty() ? "" : "; these could run it: " + join_strings(able, ", "));
}

void BackendChoice::refuse_all() const {
  if (obstacles_.empty()) throw Error(first_unsupported_);
  const auto& [first, reason] = obstacles_.front();
  std::string text = fmt::format("the {} backend cannot run here: {}", first, reason);
  for (const auto& [name, other] : std::span(obstacles_).subspan(1)) {
    if (other != reason) text += fmt::format(". Nor can {}: {}", name, other);
  }
  if (!policy_.backend && !policy_.risk)
    text += ". For trusted code without a network, --risk low needs no namespace";
  throw Error(text);
}

}  // namespace cordon
