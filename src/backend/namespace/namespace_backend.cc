#include "backend/namespace/namespace_backend.h"

#include "backend/namespace/diagnosis.h"
#include "confine/jail.h"

namespace cordon {
namespace {

class NamespaceBackend : public Backend {
 public:
  [[nodiscard]] Guarantees guarantees() const override {
    return {.backend = "namespace",
            .files = true,
            .processes = true,
            .privileges = true,
            .network = true,
            .secrets = true,
            .strategies = {Strategy::overlay, Strategy::copy, Strategy::bind}};
  }

  [[nodiscard]] StartedGuest start(const Plan& plan,
                                   const std::function<void()>& enrol) const override {
    std::pair<Fd, Fd> channel = make_socket_pair();
    try {
      return {std::move(channel.first), true, start_in_jail(plan, channel.second, enrol)};
    } catch (const NamespacesRefused& refusal) {
      const NamespaceRules rules = probe_namespace_rules(plan.caller_is_root);
      throw Error(explain_refusal(refusal, refusal.were_made, rules), refusal.code());
    }
  }
};

}  // namespace

const Backend& namespace_backend() {
  static const NamespaceBackend kBackend;
  return kBackend;
}

}  // namespace cordon
