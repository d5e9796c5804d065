#include "ops/template_requests.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

#include "base/framing.h"
#include "base/text.h"
#include "ops/build/bases.h"
#include "ops/images.h"
#include "ops/template/base_image.h"
#include "ops/template/interpreter.h"
#include "policy/image_pattern.h"
#include "policy/units.h"
#include "protocol/fork_server_messages.h"
#include "sys/subprocess.h"

namespace cordon::ops {
namespace {

using BuildEventKind = protocol::BuildEvent::Kind;

constexpr std::chrono::hours kDefaultBuildTimeout(1);

void lower_limits(const protocol::BuiltTemplate& built, policy::Limits& limits) {
  const auto lower = [](std::optional<uint64_t>& limit, uint64_t value) {
    if (value != 0) limit = std::min(limit.value_or(value), value);
  };
  lower(limits.memory, built.memory);
  lower(limits.cpus, built.cpus);
}

// Any step can become root, as in `cordon image build`, which is more than a sandbox may by
// default.
void check_steps_allowed(const policy::Policy& policy) {
  if (policy.sudo || policy.user == "root" || !policy::build_bases_of(policy).empty()) return;
  fail(
      "a template's steps can run as root, so the server's operator must add --build-from or "
      "--sudo");
}

class TemplateBuildRun {
 public:
  TemplateBuildRun(const protocol::fork_request::BuildTemplate& asked,
                   const runtime::RunRequest& request, FdRef client)
      : asked_(asked),
        client_(client),
        build_{.name = template_image_name(asked.result.image),
               .pulls_always = asked.skips_cache,
               .policy = request.policy,
               .place = request.place.value()} {
    build_.on_output = [this](std::string_view bytes) {
      send(BuildEventKind::output, std::string(bytes));
    };
    build_.notify = [this](const std::string& line) { send(BuildEventKind::notice, line); };
    build_.on_incidents = [this](const supervisor::Incidents& incidents) {
      for (const protocol::Incident& each : incidents.list) report_incident(each);
    };
  }

  void run() {
    try {
      report(build());
    } catch (const std::exception& error) {
      send(BuildEventKind::failed, error.what());
    }
  }

 private:
  // A hang-up is no error here, as SIGTERM follows it, and that ends a step's sandbox in order.
  void report(const protocol::BuildEvent& event) const {
    const std::string frame = frame_of(protocol::ForkServerReply{.answer = encoded(event)});
    for (std::string_view rest = frame; !rest.empty();) {
      const ssize_t count =
          retry([&] { return ::send(client_.get(), rest.data(), rest.size(), MSG_NOSIGNAL); });
      if (count < 0) return;
      rest.remove_prefix(count);
    }
  }

  void send(BuildEventKind kind, std::string text) const { report({kind, step_, std::move(text)}); }

  void report_incident(const protocol::Incident& incident) const {
    const policy::Denial& why = incident.why;
    send(BuildEventKind::warning,
         fmt::format("{} {}: {}{}", incident.is_denial ? "denied" : "failed", incident.subject(),
                     why.reason,
                     why.option.empty() ? ""
                                        : fmt::format("; the server's operator can add {} {}",
                                                      why.option, why.value)));
  }

  void perform_steps(TemplateInterpreter& interpreter) {
    if (asked_.base.parent.empty()) interpreter.adopt_image();
    for (protocol::TemplateStep step : asked_.steps) {
      step.skips_cache |= asked_.skips_cache;
      ++step_;
      build_.notify(fmt::format("[{}/{}] {} {}", step_, asked_.steps.size(), step.type,
                                trim(join_strings(step.arguments, " "))));
      if (interpreter.perform(step)) build_.notify("cached");
    }
    ++step_;
    interpreter.finish();
  }

  protocol::BuildEvent build() {
    const state::StateDirectory state =
        state::StateDirectory::open_or_create(build_.place.state_directory.path);
    const image::ImageStore store(state.path());
    const image::StoredImage base = obtain_template_base(asked_.base, store, build_);
    if (!asked_.steps.empty()) check_steps_allowed(build_.policy);
    const Fd hold = store.hold(base);
    check_architecture(base, "of the base");

    raise_descriptor_limit();
    const image::ImageStore::Draft draft = store.draft();
    // A project's cache has a path in this place, and so is never a client's.
    BuildCache cache(store, draft, fmt::format("served {} {}", asked_.server, asked_.owner), true);
    const std::string uploads =
        fmt::format("{}/{}/{}/{}/{}", state.path(), protocol::kTemplatesDirectory,
                    policy::SandboxName(asked_.server).text(),
                    policy::SandboxName(asked_.template_id).text(), protocol::kTemplateUploads);
    TemplateInterpreter interpreter(build_, draft, cache, {uploads, asked_.max_unpacked}, base);
    // The image comes first, as a cached step is removed only with an image that has its layer.
    const auto keep = [&] {
      const image::ImageRecord record = interpreter.record(asked_.result.build);
      store_image(state, draft, record, build_.name);
      cache.save_only(record.layers.value.value());
      return record.bytes;
    };
    try {
      perform_steps(interpreter);
    } catch (const Error& error) {
      if (error.code() != EINTR && step_ > 1) keep();
      throw;
    }
    return {BuildEventKind::done, step_, interpreter.workdir(), keep()};
  }

  const protocol::fork_request::BuildTemplate& asked_;
  FdRef client_;
  BuildRequest build_;
  uint32_t step_ = 0;
};

}  // namespace

void apply_built_template(const protocol::BuiltTemplate& built, runtime::RunRequest& request) {
  lower_limits(built, request.policy.limits);
  if (!built.image.empty()) request.policy.image = template_image_name(built.image);
}

protocol::PolicyResources resources_of(const policy::Policy& policy) {
  return {policy.limits.memory.value_or(0), policy.limits.cpus.value_or(0)};
}

// The steps notice the timeout themselves, and name it. This ends what else may hang, such as a
// pull.
void build_template(const protocol::fork_request::BuildTemplate& asked, runtime::RunRequest request,
                    FdRef client) {
  constexpr std::chrono::seconds kGrace(10);
  policy::Limits& limits = request.policy.limits;
  lower_limits(asked.result, limits);
  const std::chrono::milliseconds timeout = limits.timeout.value_or(kDefaultBuildTimeout);
  limits.timeout = timeout;
  limits.disk = limits.disk.value_or(ImageImport().max_bytes);
  Process worker = fork_process(0, [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    TemplateBuildRun(asked, request, client).run();
    return 0;
  });
  Poller poller;
  poller.watch(worker.pidfd(), POLLIN, [] {});
  poller.watch(client, 0, [] {});
  const bool is_in_time = poller.wait(Clock::now() + timeout + kGrace);
  worker.signal(SIGTERM);
  if (!wait_readable(worker.pidfd(), kGrace)) worker.signal(SIGKILL);
  const int status = worker.wait();
  const image::ImageStore store(request.place.value().state_directory.path);
  (void)store.draft();  // removes that of a worker that was killed
  store.sweep_layers();
  if (!is_in_time) fail("the build has reached its limit of {}", policy::format_duration(timeout));
  if (status != 0) fail("the builder {}", describe_status(status));
}

std::vector<std::string> remove_template_images(const std::vector<std::string>& images,
                                                const plan::Place& place) {
  const image::ImageStore store(place.state_directory.path);
  std::vector<std::string> needed;
  for (const std::string& each : images) {
    const policy::ImageName name = template_image_name(each);
    const std::optional<image::StoredImage> image = store.try_find(name);
    if (!image) continue;
    try {
      remove_image(name, false);
      store.forget_steps_of(image->layers);
    } catch (const Error&) {
      needed.push_back(each);
    }
  }
  store.sweep_layers();
  return needed;
}

}  // namespace cordon::ops
