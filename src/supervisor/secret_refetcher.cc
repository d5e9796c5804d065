#include "supervisor/secret_refetcher.h"

#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "plan/pins.h"
#include "protocol/gateway_setup.h"
#include "supervisor/secrets.h"
#include "sys/debug_log.h"
#include "sys/resolve.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {
namespace {

// Tools read settings from their working directory, so that must not be one that the sandbox
// writes.
std::string directory_for_refetch(const plan::Plan& plan) {
  const auto is_written = [](const plan::Mount& mount) { return plan::writes_host(&mount); };
  return plan.staging.auto_applies || std::ranges::any_of(plan.mounts, is_written) ? "/" : "";
}

}  // namespace

// The command gets no terminal, which the agent has by now.
void SecretRefetcher::start(const plan::Plan& plan, const std::string& name, const Done& done) {
  const auto source = plan.network.secret_sources.find(name);
  if (source == plan.network.secret_sources.end() ||
      source->second.kind != policy::SecretSource::Kind::command ||
      fetches_.size() >= plan.network.secret_sources.size())
    return done("");
  try {
    Fd output = make_memory_file();
    Process process = start_program({.argv = {"/bin/sh", "-c", source->second.text},
                                     .environment = current_environment(),
                                     .directory = directory_for_refetch(plan),
                                     .output = output,
                                     .has_private_arguments = true});
    fetches_.push_back(
        {std::move(process), std::move(output), Clock::now() + protocol::kRefetchTimeout, done});
  } catch (const Error& error) {
    debug("the secret {} is not fetched again: {}", name, error.what());
    done("");
  }
}

void SecretRefetcher::watch(Poller& poller) {
  while (!fetches_.empty() && Clock::now() >= fetches_.front().deadline) {
    fetches_.front().done("");
    fetches_.pop_front();
  }
  for (auto fetch = fetches_.begin(); fetch != fetches_.end(); ++fetch) {
    poller.watch(fetch->process.pidfd(), POLLIN, [this, fetch] {
      std::string text(kMaxSecretLength + 2, '\0');
      const ssize_t size =
          fetch->process.wait() == 0 ? pread(fetch->output.get(), text.data(), text.size(), 0) : 0;
      const std::string value(trim(text.substr(0, std::max<ssize_t>(size, 0))));
      fetch->done(why_no_header_carries(value) == nullptr ? value : "");
      fetches_.erase(fetch);
    });
  }
}

std::optional<Clock::time_point> SecretRefetcher::due() const {
  return fetches_.empty() ? std::nullopt : std::optional(fetches_.front().deadline);
}

}  // namespace cordon::supervisor
