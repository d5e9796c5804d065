#include "backend/namespace/namespace_backend.h"

#include "backend/namespace/diagnosis.h"
#include "confine/jail.h"
#include "confine/root.h"
#include "sys/codec.h"

namespace cordon {
namespace {

// What the jail says if it does not get as far as the guest.
struct Failure {
  enum class Kind : uint8_t { other, namespaces, overlay };
  Kind kind = Kind::other;
  uint32_t code = 0;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.kind, self.code, self.text); }
};

int run_jail(const Plan& plan, Fd channel, Fd control) {
  char go = 0;
  if (read_up_to(control, {&go, 1}).empty()) return 125;
  const auto report = [&](Failure::Kind kind, const Error& error) {
    write_all(control, encoded(Failure{kind, static_cast<uint32_t>(error.code()), error.what()}),
              "to the supervisor");
    return 125;
  };
  try {
    become_guest(plan, std::move(channel), control);
  } catch (const NamespacesRefused& error) {
    return report(Failure::Kind::namespaces, error);
  } catch (const OverlayRefused& error) {
    return report(Failure::Kind::overlay, error);
  } catch (const Error& error) {
    return report(Failure::Kind::other, error);
  }
}

[[noreturn]] void refuse(const Plan& plan, const Error& error, bool after_clone) {
  throw Error(explain_refusal(error, after_clone, probe_namespace_rules(plan.caller_is_root)),
              error.code());
}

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
                                   const std::function<void(pid_t)>& enrol) const override {
    std::pair<Fd, Fd> channel = make_socket_pair();
    std::pair<Fd, Fd> control = make_socket_pair();
    StartedGuest guest{std::move(channel.first), true};
    try {
      guest.process = fork_process(jail_clone_flags(plan), [&] {
        control.first.close();
        return run_jail(plan, std::move(channel.second), std::move(control.second));
      });
    } catch (const Error& error) {
      refuse(plan, error, false);
    }
    channel.second.close();
    control.second.close();
    enrol(guest.process.pid());
    write_all(control.first, "x", "to the new sandbox");

    // The other end closes without a word when the guest program starts.
    const std::string said = read_all(control.first);
    if (said.empty()) return guest;
    const auto failure = decoded<Failure>(said, "the sandbox's report of its start");
    const auto code = static_cast<int>(failure.code);
    if (failure.kind == Failure::Kind::overlay) throw OverlayRefused(failure.text, code);
    if (failure.kind == Failure::Kind::namespaces) refuse(plan, Error(failure.text, code), true);
    throw Error(failure.text, code);
  }
};

}  // namespace

const Backend& namespace_backend() {
  static const NamespaceBackend kBackend;
  return kBackend;
}

}  // namespace cordon
