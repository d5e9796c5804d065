#include "serve/templates/builds.h"

#include <algorithm>
#include <thread>

#include "base/wall_clock.h"
#include "serve/templates/start_commands.h"

namespace cordon::serve {
namespace {

using LogLevel = BuildLogLine::Level;

constexpr std::chrono::milliseconds kBuildTick(200);
constexpr const char* kLastBuildStep = "finalize";

std::string trial_name(const std::string& build) { return "build-" + build; }

std::string step_name(uint32_t step, size_t count) {
  if (step == 0) return "base";
  return step > count ? kLastBuildStep : std::to_string(step);
}

// Of two builds for one tag, the later one gets it, whichever ends first.
void mark_ready(TemplateRecord& record, BuildRecord& build) {
  build.status = BuildRecord::Status::ready;
  for (const std::string& tag : build.tags) {
    const BuildRecord* holder = record.find_ready(tag);
    if (holder == nullptr || holder->created_at <= build.created_at) record.assign(tag, build.id);
  }
}

// An upload stays for the next build if the last one has used it, or if another build may need it.
void remove_unused_uploads(FdRef directory, const std::vector<protocol::TemplateStep>& steps) {
  const Fd uploads = open_file(directory, protocol::kTemplateUploads, kOpenDirectory);
  for (const DirectoryEntry& entry : list_directory(uploads)) {
    if (std::ranges::count(steps, entry.name, &protocol::TemplateStep::upload) == 0)
      remove_file(uploads, entry.name);
  }
}

}  // namespace

TemplateBuilds::TemplateBuilds(const protocol::ServiceSettings& settings, const Keys& keys,
                               const client::ForkServer& fork_server, TemplateCatalog& catalog,
                               workspace::Notify notify)
    : settings_(settings),
      keys_(keys),
      fork_server_(fork_server),
      catalog_(catalog),
      notify_(std::move(notify)) {
  for (const TemplateRecord& record : catalog.of_all_keys()) {
    for (const BuildRecord& build : record.builds) {
      if (build.status != BuildRecord::Status::building) continue;
      end_trial(build.id);
      catalog.update(record.id, [&](TemplateRecord& stored) {
        stored.build(build.id).fail("the server has stopped during the build; build it again");
      });
    }
  }
}

void TemplateBuilds::start(Order order) {
  const std::lock_guard lock(mutex_);
  const auto build = running_.emplace(running_.end());
  build->order = std::move(order);
  try {
    std::thread([this, build] {
      run(*build);
      const std::lock_guard ending(mutex_);
      running_.erase(build);
      changed_.notify_all();
    }).detach();
  } catch (const std::system_error& error) {
    finish(*build, error.what());
    running_.erase(build);
  }
}

BuildLogLines TemplateBuilds::log_of(const std::string& template_id,
                                     const std::string& build) const {
  {
    const std::lock_guard lock(mutex_);
    for (const Running& each : running_) {
      if (each.order.request.result.build == build) return each.log.lines();
    }
  }
  const std::optional<std::string> stored =
      try_read_file(catalog_.directory_of(template_id), build);
  return stored ? decode_build_log(*stored) : BuildLogLines();
}

void TemplateBuilds::cancel_where(const std::function<bool(const Running&)>& matches) {
  std::unique_lock lock(mutex_);
  for (Running& build : running_) {
    if (matches(build)) build.is_cancelled = true;
  }
  changed_.notify_all();
  changed_.wait_for(lock, std::chrono::seconds(30),
                    [&] { return std::ranges::none_of(running_, matches); });
}

void TemplateBuilds::cancel(const std::string& template_id) {
  cancel_where(
      [&](const Running& build) { return build.order.request.template_id == template_id; });
}

void TemplateBuilds::close() {
  cancel_where([](const Running& /*build*/) { return true; });
}

void TemplateBuilds::check_wanted(const Running& build) const {
  if (build.is_cancelled) fail("the server has stopped during the build; build it again");
  const std::optional<Caller> owner = keys_.named(build.order.request.owner);
  if (!owner) fail("the key has been revoked");
  if (owner->restrictions_digest() != build.order.restrictions_digest)
    fail("the key's policy has changed during the build; build it again");
}

void TemplateBuilds::await_turn(Running& build) {
  std::unique_lock lock(mutex_);
  for (bool has_said = false;; changed_.wait_for(lock, kBuildTick)) {
    check_wanted(build);
    uint64_t ahead = 0;
    for (auto other = running_.begin(); &*other != &build; ++other)
      ahead += other->order.request.owner == build.order.request.owner ? 1 : 0;
    if (ahead < settings_.max_builds) return;
    if (!std::exchange(has_said, true))
      build.log.add(LogLevel::info, "waiting for other builds, as the server's --max-builds says");
  }
}

void TemplateBuilds::make_image(Running& build) {
  using Kind = protocol::BuildEvent::Kind;
  fork_request::BuildTemplate& request = build.order.request;
  const Fd socket = fork_server_.send(request);
  for (;;) {
    check_wanted(build);
    if (!wait_readable(socket, kBuildTick)) continue;
    const auto event = client::ForkServer::receive<fork_request::BuildTemplate>(socket);
    build.log.set_step(step_name(event.step, request.steps.size()));
    switch (event.kind) {
      case Kind::output: build.log.add_output(event.text); break;
      case Kind::notice: build.log.add(LogLevel::info, event.text); break;
      case Kind::warning: build.log.add(LogLevel::warn, event.text); break;
      case Kind::failed: throw Error(event.text);
      case Kind::done:
        request.result.workdir = event.text;
        build.image_bytes = event.image_bytes;
        return;
    }
  }
}

// This finds what would fail each `create`: a missing user or directory, too little memory, or a
// start command that does not work.
void TemplateBuilds::try_in_sandbox(Running& build) {
  const fork_request::BuildTemplate& request = build.order.request;
  InstanceRecord record{.id = trial_name(request.result.build), .built = request.result};
  if (record.built.ready_command.empty()) record.built.ready_command = "true";
  build.log.set_step(kLastBuildStep);
  build.log.add(LogLevel::info, "starting a sandbox, and waiting until it is ready");
  record.started = fork_server_.ask(
      fork_request::Start{.policy = request.policy, .name = record.id, .built = record.built});
  const auto reach = [&] {
    std::unique_ptr<client::LiveSandbox> live = fork_server_.reach(record.started.run);
    if (!live) fail("the sandbox has ended before it was ready");
    return live;
  };
  run_start_commands(record, {reach, [&] { check_wanted(build); },
                              [&](std::string_view bytes) { build.log.add_output(bytes); }});
}

void TemplateBuilds::end_trial(const std::string& build) const {
  try {
    const std::optional<state::SandboxDirectory> found = fork_server_.directory(trial_name(build));
    if (!found) return;
    protocol::RunId run{trial_name(build)};
    if (const auto live = client::LiveSandbox::reach(*found, {.accepts_any_release = true}))
      run.supervisor = live->supervisor();
    fork_server_.ask(fork_request::End{run, fork_request::End::Removes::always});
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot remove {}: {}", trial_name(build), error.what()));
  }
}

void TemplateBuilds::run(Running& build) {
  std::optional<std::string> failure;
  try {
    await_turn(build);
    if (!build.order.request.result.image.empty()) make_image(build);
    try_in_sandbox(build);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  end_trial(build.order.request.result.build);
  finish(build, failure);
}

// The log is complete before the status changes, as the SDKs stop reading it then.
void TemplateBuilds::finish(Running& build, const std::optional<std::string>& failure) {
  const fork_request::BuildTemplate& request = build.order.request;
  build.log.add(failure ? LogLevel::error : LogLevel::info,
                failure.value_or("the template is ready"));
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      notify_(fmt::format("warning: cannot store the build {}: {}", request.result.build,
                          error.what()));
    }
  };
  const std::string log = build.log.close();
  attempt(
      [&] { replace_file(catalog_.directory_of(request.template_id), request.result.build, log); });
  attempt([&] {
    catalog_.update(request.template_id, [&](TemplateRecord& record) {
      BuildRecord& stored = record.build(request.result.build);
      stored.workdir = request.result.workdir;
      stored.image_bytes = build.image_bytes;
      stored.finished_at = wall_clock_now();
      failure ? stored.fail(*failure, build.log.step()) : mark_ready(record, stored);
      if (std::ranges::all_of(record.builds, &BuildRecord::is_finished))
        remove_unused_uploads(catalog_.directory_of(record.id), request.steps);
    });
  });
}

}  // namespace cordon::serve
