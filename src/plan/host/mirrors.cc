#include "plan/host/mirrors.h"

#include <array>
#include <utility>

#include "plan/host/registries/registries.h"

namespace cordon::plan {
namespace {

constexpr auto kRegistryReaders =
    std::to_array<std::pair<std::string_view, void (*)(Registries&)>>({
        {"@apt", read_apt_registries},
        {"@conda", read_conda_registries},
        {"@crates", read_cargo_registries},
        {"@go", read_go_registries},
        {"@maven", read_maven_registries},
        {"@npm", read_npm_registries},
        {"@pypi", read_python_registries},
    });

}  // namespace

Mirrors find_mirrors(std::string_view preset, const policy::NetworkPolicy& network,
                     const Place& place) {
  Registries registries(network, place);
  for (const auto& [name, read] : kRegistryReaders) {
    if (name == preset) read(registries);
  }
  return registries.finish();
}

std::vector<policy::Destination> find_default_hosts(std::string_view preset, const Place& place) {
  const policy::NetworkPolicy none;
  Registries registries(none, place);
  if (preset == "@npm") add_default_npm_registries(registries);
  return registries.finish().hosts;
}

bool is_on_loopback(const policy::Host& host) {
  return host.is_name() ? host.name == "localhost"
                        : host.address == kLoopback4 || host.address == kLoopback6;
}

}  // namespace cordon::plan
