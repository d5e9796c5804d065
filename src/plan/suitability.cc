#include "plan/suitability.h"

namespace cordon::plan {

const char* merit_of(const BackendSpec& backend, const WorkFacts& facts) {
  const Traits& traits = backend.traits;
  if (facts.is_heavy) {
    return traits.view == FileView::mounts && !traits.shares_host && !traits.is_vm
               ? "runs heavy work at the host's speed, and can pass a GPU"
               : nullptr;
  }
  if (facts.is_portable && traits.has_daemon)
    return "is a container engine, which other hosts are likely to have too";
  if (!facts.is_trusted && traits.emulates_kernel)
    return "keeps untrusted code from calling this machine's kernel";
  return nullptr;
}

std::vector<std::string> exposure_of(const BackendSpec& backend, const WorkFacts& facts) {
  const Traits& traits = backend.traits;
  std::vector<std::string> exposed;
  const auto note = [&](bool applies, const char* text) {
    if (applies) exposed.emplace_back(text);
  };
  note(!traits.has_other_kernel(), "this machine's kernel: a flaw in it is a way out");
  note(traits.emulates_kernel, "the few calls that the emulated kernel makes to this machine's");
  note(traits.is_vm, "the virtual machine's monitor, and then the sandbox that it runs in");
  note(!backend.guarantees.processes,
       "your other processes: the workload can tell that they exist");
  note(traits.has_daemon, "the engine, whose settings and flaws are beyond Cordon's reach");
  note(facts.is_heavy && !traits.is_vm, "with --gpu, the GPU's driver");
  note(true, "the workspace: all that is not hidden can be read");
  note(facts.needs_network, "each allowed host: whatever can be read can be sent to it");
  note(facts.needs_network && facts.is_sensitive,
       "each secret's powers: its value is hidden, but it can be used at its host");
  note(true, "you, once you apply changes and run them outside");
  return exposed;
}

}  // namespace cordon::plan
