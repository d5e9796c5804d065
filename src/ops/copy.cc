#include "ops/copy.h"

#include <unistd.h>

#include <thread>

#include "backend/registry.h"
#include "base/glob.h"
#include "base/text.h"
#include "plan/host/policy_files.h"
#include "plan/layers/layers.h"
#include "policy/settings.h"
#include "protocol/archive_stream.h"
#include "runtime/backend_choice.h"
#include "runtime/detached.h"
#include "runtime/run.h"
#include "state/kept_options.h"
#include "state/last_view.h"
#include "state/logs.h"
#include "state/volumes.h"
#include "sys/process.h"
#include "sys/signals.h"
#include "workspace/risk.h"

namespace cordon::ops {
namespace {

// Returns the patterns that the options of the sandbox's last start would hide now. A forked
// sandbox inherits those options, but has no LastView.
std::vector<std::string> hidden_by_options(const Sandbox& sandbox, bool is_needed) {
  std::optional<plan::PolicySources> kept =
      state::read_options(join(sandbox.directory().path(), state::kLastOptionsFile));
  if (!kept) return {};
  kept->flags.push_back(policy::assignment_of("workspace", sandbox.workspace()));
  try {
    const auto [policy, place] = plan::load_policy(*kept);
    std::vector<std::string> hidden = policy.hidden;
    for (const std::string& file : plan::secret_files(policy, place))
      hidden.push_back(escape_glob(file));
    return hidden;
  } catch (const Error&) {
    if (is_needed) throw;
    // The policy file has been removed since; the LastView still lists the paths that it hid.
    return {};
  }
}

// Builds a request that shows the files as the sandbox's last start did, and grants nothing else.
runtime::RunRequest request_to_copy(const Sandbox& sandbox) {
  const std::optional<state::LastView> last = state::read_last_view(sandbox.directory());
  const state::LastView view = last.value_or(state::LastView());
  plan::PolicySources sources{.flags = {policy::assignment_of("workspace", sandbox.workspace())}};
  const auto add = [&](std::string_view option, const std::string& value) {
    if (!value.empty()) sources.flags.push_back(policy::assignment_of(option, value));
  };
  add("backend", view.backend);
  add("mode", view.mode);
  add("home", view.shared_home);
  for (const std::string& option : view.backend_options) add("backend-option", option);
  for (const std::string& path : view.hidden) add("hide", escape_glob(path));
  for (const std::string& pattern : hidden_by_options(sandbox, !last)) add("hide", pattern);
  auto [whole, place] = plan::load_policy(sources);
  if (runtime::BackendChoice(whole, place).is_remote()) whole.backend.reset();
  const std::string image = sandbox.directory().status().image.value().id;
  return {
      .policy = {.backend = whole.backend,
                 .backend_options = whole.backend_options,
                 .image = image.empty() ? std::nullopt : std::optional(policy::ImageName(image)),
                 .workspace = sandbox.workspace(),
                 .mode = whole.mode,
                 .hidden = whole.hidden,
                 .shown = view.shown,
                 .home = whole.home,
                 .last_image_home =
                     last ? std::optional(view.image_home.value.value_or("")) : std::nullopt,
                 .files = whole.files},
      .name = sandbox.directory().name(),
      .is_for_copy = true};
}

// Retries, because a concurrent `cordon cp` may be starting or stopping the same sandbox.
std::unique_ptr<client::LiveSandbox> reach_or_start(const Sandbox& sandbox) {
  for (int attempt = 0;; ++attempt) {
    if (std::unique_ptr<client::LiveSandbox> live = sandbox.reach()) return live;
    try {
      runtime::create_sandbox(
          request_to_copy(sandbox), [](const std::string&) {}, [](const runtime::RunResult&) {});
    } catch (const Error&) {
      if (attempt >= 3 && !sandbox.directory().is_running()) throw;
    }
  }
}

class Side {
 public:
  Side(const CopyEnd& end, const plan::Place& place)
      : path_(end.path.empty() && end.sandbox ? "." : end.path) {
    if (!end.sandbox) {
      if (path_.empty() || path_ == "-")
        fail("'{}' is no path; for a stream, use `cordon exec -- cat`", path_);
      path_ = plan::absolute_path(path_, place.current_directory, place.caller.home.path);
      return;
    }
    sandbox_ = Sandbox::open(*end.sandbox, [](const std::string&) {});
    if (!sandbox_) fail("this workspace has no default sandbox yet; `cordon create` makes it");
    live_ = reach_or_start(*sandbox_);
    path_ = plan::absolute_path(path_, live_->workdir(place.current_directory),
                                path_.starts_with('~') ? live_->places().home : "");
    if (live_->is_for_copy() && !is_kept(normalize(path_), place)) {
      leave();
      fail(
          "{} is not running, and keeps only its workspace, its home and an image's files; start "
          "it with `cordon create`",
          sandbox_->name());
    }
  }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  ~Side() { leave(); }

  [[nodiscard]] std::string text() const {
    return sandbox_ ? sandbox_->name() + ":" + path_ : path_;
  }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const Sandbox* sandbox() const { return sandbox_.get(); }

  // A start for a copy mounts no volume, so it would read or write the image's files beneath one.
  // `name` is what the copy puts into the path, if that is a directory.
  void check_reaches_no_volume(const std::string& name) const {
    if (!live_ || !live_->is_for_copy()) return;
    const std::string whole = normalize(join(path_, name));
    for (const std::string& volume : state::volume_targets(sandbox_->directory().fd())) {
      if (is_within(whole, volume) || is_within(volume, whole))
        fail(
            "{0} is not running, so its volume at {1} is not mounted; start it with `cordon create "
            "--name {0} --devcontainer`",
            sandbox_->name(), volume);
    }
  }

  // Returns a notice for the user, or an empty string.
  std::string pack(Fd output) {
    if (live_) return run({protocol::kGuestPackArgument, path_}, {}, std::move(output));
    const size_t left_out = protocol::pack_archive_stream(path_, output);
    return left_out > 0 ? "left out " + count_of(left_out, "special or hidden file") : "";
  }

  void unpack(Fd input, const std::string& name, const protocol::ArchivePathCheck& check_path) {
    if (!live_) return protocol::unpack_archive_stream(input, path_, name, check_path);
    run({protocol::kGuestUnpackArgument, path_, name}, std::move(input), {});
  }

 private:
  // Waits for a sandbox that was started for the copy to stop, so that the next command finds it
  // stopped, unless another copy is still using it.
  void leave() noexcept {
    if (!live_ || !live_->is_for_copy()) return;
    live_.reset();
    try {
      const Clock::time_point deadline = Clock::now() + std::chrono::seconds(3);
      while (sandbox_->directory().is_running() && Clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    } catch (const Error&) {
      return;
    }
  }

  [[nodiscard]] bool is_kept(const std::string& path, const plan::Place& place) const {
    if (is_within(path, sandbox_->workspace()) || is_within(path, place.caller.home.path) ||
        is_within(path, live_->places().home))
      return true;
    const bool is_temporary =
        is_within(path, "/tmp") || is_within(path, "/var/tmp") || is_within(path, "/dev");
    return !is_temporary && !sandbox_->directory().status().image.value().id.empty();
  }

  std::string run(std::vector<std::string> arguments, Fd input, Fd output) {
    arguments.insert(arguments.begin(), plan::kGuestPath);
    if (output) set_nonblocking(output);
    std::string errors;
    const protocol::Outcome outcome =
        live_->exec_between({arguments, "/"}, std::move(input), std::move(output), errors);
    if (outcome.exit_code == 0) return errors;
    if (errors.empty())
      errors = outcome.message.empty() ? std::string(protocol::kArchiveCutShort) : outcome.message;
    fail("in {}: {}", sandbox_->name(), errors);
  }

  std::string path_;
  std::unique_ptr<Sandbox> sandbox_;
  std::unique_ptr<client::LiveSandbox> live_;
};

// "dir/." copies the directory's contents rather than the directory.
std::string name_for(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = base_name(path);
  return name.empty() || name == ".." ? "." : std::string(name);
}

// An apply, or a run in direct mode, may have left a workload's symlink in the workspace.
void check_host_path(const Side& host, const Side& other, bool follows_last) {
  if (host.sandbox() != nullptr || !try_stat(kCurrentDirectory, other.sandbox()->workspace()))
    return;
  const std::string path = follows_last ? host.path() : std::string(parent_of(host.path()));
  plan::check_no_symlink_escape("cp", resolve_path(path),
                                plan::find_place(other.sandbox()->workspace()));
}

// Keeps `cp` from bypassing the review of risky paths. Files written before the refusal stay.
protocol::ArchivePathCheck refuse_risky(const std::string& workspace) {
  return [&workspace](const std::string& written) {
    const std::string path =
        join(resolve_path(std::string(parent_of(written))).path, base_name(written));
    if (!is_within(path, workspace)) return;
    const std::string inner = "/" + lower_case(relative_to(path, workspace));
    const std::string_view risk = inner.find("/.git/") != std::string::npos
                                      ? "git acts on it"
                                      : workspace::risk_of_path(inner.substr(1));
    if (!risk.empty()) fail("{} is risky ({}); copy it elsewhere, or pass --risky", path, risk);
  };
}

}  // namespace

void copy_across(const CopyEnd& from, const CopyEnd& to, bool risky,
                 const workspace::Notify& notify) {
  if (!from.sandbox && !to.sandbox)
    fail("neither path is in a sandbox; write one as NAME:PATH, or :PATH for the default sandbox");
  const plan::Place place = plan::find_place(std::nullopt);
  Side source(from, place);
  Side target(to, place);
  source.check_reaches_no_volume(".");
  target.check_reaches_no_volume(name_for(source.path()));
  check_host_path(source, target, false);
  check_host_path(target, source, true);

  for (const Side* side : {&source, &target}) {
    if (side->sandbox() != nullptr)
      state::note_in_log(
          side->sandbox()->directory(),
          audit::LogEntry("copy").add("from", source.text()).add("to", target.text()), notify);
  }

  set_ignored(SIGPIPE, true);
  Pipe archive = make_pipe();
  Pipe messages = make_pipe();
  Process packer = fork_process(0, [&] {
    archive.read.close();
    try {
      write_all(messages.write, source.pack(std::move(archive.write)), "a remark");
      return 0;
    } catch (const Error& error) {
      write_all(messages.write, error.what(), "the reason");
      return 1;
    }
  });
  archive.write.close();
  messages.write.close();
  try {
    target.unpack(std::move(archive.read), name_for(source.path()),
                  source.sandbox() != nullptr && !risky
                      ? refuse_risky(source.sandbox()->workspace())
                      : nullptr);
  } catch (const Error& error) {
    // A truncated stream means that the source failed first, so report the source's error.
    if (std::string_view(error.what()).ends_with(protocol::kArchiveCutShort)) {
      if (const std::string reason = read_all(messages.read); !reason.empty()) throw Error(reason);
    }
    throw;
  }
  const std::string remark = read_all(messages.read);
  if (packer.wait() != 0) throw Error(remark);
  if (!remark.empty()) notify(remark);
}

}  // namespace cordon::ops
