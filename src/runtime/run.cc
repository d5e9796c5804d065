#include "runtime/run.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "policy/placeholder.h"
#include "runtime/auto_applier.h"
#include "runtime/hidden_history.h"
#include "runtime/launch.h"
#include "runtime/pooling.h"
#include "runtime/select.h"
#include "runtime/tree_notices.h"
#include "runtime/unstaged.h"
#include "state/git_marks.h"
#include "state/image_trust.h"
#include "state/imports.h"
#include "state/kept_options.h"
#include "state/last_view.h"
#include "state/logs.h"
#include "state/run_ending.h"
#include "state/subordinate_ownership.h"
#include "state/writable.h"
#include "supervisor/secrets.h"
#include "supervisor/supervisor.h"
#include "sys/debug_log.h"
#include "workspace/layers.h"

namespace cordon::runtime {
namespace {

// Returns the user's $SHELL if the sandbox shows it, as it does system directories, or else
// /bin/sh.
std::vector<std::string> default_shell(const plan::Plan& plan) {
  const auto shell = std::ranges::find(plan.environment, "SHELL", &policy::Variable::name);
  const std::string path = shell != plan.environment.end() ? shell->value.value_or("") : "";
  if (plan.image && path.starts_with('/')) return {path};
  if (plan.remote) return {"/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash; exec /bin/sh"};
  const ResolvedPath program = resolve_path(path.starts_with('/') ? path : "/");
  const auto shows_it = [&](const plan::Mount& mount) {
    return mount.kind == plan::Mount::Kind::host && is_within(program.path, mount.target);
  };
  return {program.exists() && std::ranges::any_of(plan.mounts, shows_it) ? path : "/bin/sh"};
}

// Empty unless one of the trees has that file of the host's.
std::string read_staged(state::Staging& staging, const std::string& path) {
  for (const workspace::StagedTree& tree : staging.trees()) {
    if (is_within(path, tree.host_path()))
      return tree.read(std::string(relative_to(path, tree.host_path())), SIZE_MAX / 2).value_or("");
  }
  return "";
}

// What one attempt to start has set up around the guest.
struct Attempt {
  Attempt() = default;
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  // Once the signals are unblocked, the fork server's exit would end the clean-up.
  ~Attempt() {
    if (follows_server) prctl(PR_SET_PDEATHSIG, 0);
  }

  bool follows_server = false;
  bool has_begun = false;
  bool is_staged = false;  // the plan was made again only to take in the trees' layers
  workspace::RefreshResult refreshed;
  state::GitMarks marks;
  std::optional<SignalQueue> signals;
};

class Run {
 public:
  Run(const RunRequest& request, const workspace::Notify& notify, workspace::Notify on_ready,
      SharedRunHooks hooks = {})
      : request_(request),
        notify_(notify),
        on_ready_(std::move(on_ready)),
        hooks_(std::move(hooks)),
        selection_(request, static_cast<bool>(on_ready_)) {}

  RunResult perform() {
    try {
      plan::Plan first =
          selection_.claim(notify_, [this](const plan::Plan& plan) { return approve(plan); });
      if (is_in_pool_) selection_.staging().set_lifetime(state::Lifetime::one_run);
      if (request_.on_claimed) request_.on_claimed(selection_.directory());
      launch_and_supervise(std::move(first));
      if (plan_->subordinate_ids) state::reclaim_subordinate_files(selection_.directory().fd());
      network_.value().finish_login();
      if (request_.on_ended) request_.on_ended(selection_.directory(), *plan_, result_.outcome);
    } catch (const std::exception& error) {
      result_.outcome = {.message = error.what()};
      abandon();
      throw;
    }
    conclude();
    if (auto_applier_) finish_auto_apply();
    return std::move(result_);
  }

 private:
  // Asks for all that may be refused or fail, before a new sandbox is created.
  Selection::Placeholders approve(const plan::Plan& plan) {
    const plan::Place& place = selection_.place();
    if (plan.staging.auto_applies && request_.discarded)
      fail("--rm discards the changes, and --auto-apply applies them; choose one");
    if (is_in_pool_) check_can_be_pooled(plan);
    confirm_expense(plan, request_);
    const std::vector<std::string> values =
        supervisor::fetch_secrets(plan, place, request_.command, notify_);
    network_.emplace(request_.policy, place, plan, selection_.authority(), values,
                     request_.command);
    Selection::Placeholders shaped;
    for (size_t index = 0; index < values.size(); ++index) {
      const std::string& name = plan.network.access.secrets[index].name;
      std::string placeholder = policy::placeholder_for(name, values[index]);
      if (placeholder != policy::plain_placeholder(name)) shaped[name] = std::move(placeholder);
    }
    return shaped;
  }

  // The signals stay blocked until the guest and its cgroups are gone.
  void launch_and_supervise(plan::Plan first) {
    Attempt attempt;
    supervise(launch(std::move(first), attempt), attempt);
    take_trees_back();
  }

  // A command such as `apply` may have worked on the trees during the run, and may still.
  void take_trees_back() {
    if (!follower_ || !follower_->was_held()) return;
    selection_.directory().await_holder();
    for (const workspace::StagedTree& tree : selection_.staging().trees()) tree.unload();
  }

  // What the last batch leaves is the run's result.
  void finish_auto_apply() {
    state::SandboxDirectory& directory = selection_.directory();
    directory.release();
    auto_applier_->finish();
    if (result_.changes.empty()) return;
    result_.changes =
        directory.is_removed() ? workspace::ChangeSet() : state::Staging(directory).changes();
    result_.changed &= !result_.changes.empty();
  }

  LaunchedSandbox launch(plan::Plan first, Attempt& attempt) {
    const BackendChoice& backends = selection_.backends();
    const auto start = [&](const plan::Plan& plan, const confine::JoinCgroups& join_cgroups) {
      begin(plan, attempt);
      attempt.signals.emplace(supervisor::supervised_signals());
      try {
        return backends.backend_of(plan).start(plan, join_cgroups, {notify_, request_.progress});
      } catch (const Refusal&) {
        attempt.signals.reset();  // Ctrl-C must work while the next attempt copies or downloads
        throw;
      }
    };
    const auto prepare = [&](const plan::Plan& plan, plan::Facts& facts) {
      if (!plan.machine || plan.machine->is_prepared) return stage(plan, facts, attempt);
      if (++facts.vm_preparations > 3)
        fail("the VM files prepared in {} keep being lost", plan.cache_directory);
      backends.backend_of(plan).prepare(plan, notify_);
      facts.has_separate_cache = plan::has_separate_cache(facts.place);
      return true;
    };
    return launch_sandbox(request_.policy, selection_.facts(), std::move(first),
                          {.plan = [&](const plan::Facts& facts) { return backends.plan(facts); },
                           .start = start,
                           .prepare = prepare,
                           .notify = notify_});
  }

  // Makes the sandbox's files ready for `plan`, after taking back what an earlier attempt had made.
  // Only then is it known which directories are shared, so this returns whether to plan again.
  bool stage(const plan::Plan& plan, plan::Facts& facts, Attempt& attempt) {
    if (std::exchange(attempt.is_staged, false)) return false;
    state::Staging& staging = selection_.staging();
    if (attempt.has_begun) {
      state::reclaim_subordinate_files(selection_.directory().fd());
      staging.settle();
    }
    const auto show_progress = [this, from = Clock::now() + std::chrono::milliseconds(300)](
                                   uint64_t done, uint64_t total) {
      if (request_.progress && Clock::now() >= from)
        request_.progress("copying the workspace, in", done, total);
    };
    attempt.refreshed = staging.prepare(plan, show_progress);
    if (plan.trees.empty()) return false;
    facts.storage.layers = staging.storage().layers;
    attempt.is_staged = !std::ranges::equal(facts.storage.layers, plan.trees, {}, {},
                                            &plan::StagedTreePlan::layers);
    return attempt.is_staged;
  }

  void begin(const plan::Plan& plan, Attempt& attempt) {
    state::Staging& staging = selection_.staging();
    state::SandboxDirectory& directory = selection_.directory();
    attempt.has_begun = true;
    state::import_into_home(plan, selection_.place(), directory.fd(), notify_);
    network_.value().prepare_login(plan, directory.fd(), notify_);
    staging.begin_run(started_);
    attempt.marks = state::set_git_marks(plan, directory, staging.trees());
    for (const workspace::StagedTree& tree : staging.trees()) tree.save();
    supervisor::check_dotenv_is_masked(
        plan, selection_.place(), network_->secret_values(),
        [&](const std::string& path) { return read_staged(staging, path); });
    debug("the staged trees are ready");
    if (plan.remote) {
      check_history_may_be_sent(plan, attempt.marks.tracked);
      announce(plan, attempt);  // before anything is sent
    }
    if (plan.image) state::restore_image_trust(*plan.image);
    if (plan.subordinate_ids) state::restore_subordinate_owners(directory.fd(), plan);
  }

  void supervise(LaunchedSandbox launched, Attempt& attempt) {
    plan_ = launched.plan;
    confine::StartedGuest& guest = launched.guest;
    monitor_ = guest.monitor;
    limits::Watchdog watchdog(*plan_, guest, launched.cgroups->oom_monitor(), is_in_pool_);
    supervisor::RunLog& log =
        log_.emplace(state::open_log_directory(selection_.directory()), *plan_,
                     request_.keeps_footprint ? &result_.footprint : nullptr);
    log.start(request_.is_for_copy);
    supervisor::Follower& follower =
        follower_.emplace(*plan_, selection_.staging().trees(), guest, selection_.directory().fd(),
                          started_, notify_);
    supervisor::Supervisor supervisor({*plan_, guest, watchdog, follower, network_.value(), log,
                                       attempt.signals.value(), selection_.directory().fd(),
                                       notify_, request_.is_for_copy});
    if (is_in_pool_) supervisor.wait_in_pool([&] { leave_pool(watchdog); });
    remember_start();
    watchdog.await_watchers();  // they have started up during the steps above
    if (!plan_->remote) announce(*plan_, attempt);
    for (const std::string& notice : network_.value().port_notices()) notify_(notice);
    if (!guest.warning.empty()) notify_(guest.warning);
    warn_of_history(*plan_, attempt.marks.tracked, supervisor, notify_);
    if (plan_->has_container_engine && !request_.is_for_copy) supervisor.start_container_engine();
    supervisor.run_lifecycle(!on_ready_ && request_.sharing == Sharing::none);
    if (request_.sharing != Sharing::none) leave_terminal();
    if (plan_->staging.auto_applies && !request_.is_for_copy)
      auto_applier_.emplace(*plan_, selection_.state().path());
    // The server may die before it has tied the sandbox. Its fork server then exits.
    attempt.follows_server = is_in_pool_;
    if (is_in_pool_) check(prctl(PR_SET_PDEATHSIG, SIGTERM), "follow the server");
    begin_work(supervisor, log);
    result_.outcome = supervisor.supervise(result_.usage);
    has_run_ = supervisor.has_started();
    if (shared_ != nullptr) result_.transcript = std::exchange(shared_, nullptr)->transcript();
    follower.stop();

    if (monitor_) monitor_->finish(guest.process);
    guest.process.end();
    note_limits(watchdog, *launched.cgroups, log);
    result_.incidents = supervisor.close_network();
    result_.published = network_.value().published();
    waiting_ = supervisor.take_waiting();
    if (!plan_->remote) retirement_ = supervisor.retirement();
    if (plan_->supervision.defers_removal) resources_ = guest.resources;
    if (monitor_) result_.transferred = monitor_->transferred();
    guest.end();
    debug("the sandbox has ended: {}, status {}", protocol::name_of(result_.outcome.reason),
          result_.outcome.exit_code);
  }

  void leave_pool(limits::Watchdog& watchdog) {
    check_image_is_current(request_, *plan_);
    // What the host has changed meanwhile must not count against --disk.
    if (plan_->limits.disk) follower_.value().catch_up();
    watchdog.start_limits();
    watchdog.await_watchers();
    selection_.staging().set_lifetime(state::Lifetime::lasting);
    check(prctl(PR_SET_PDEATHSIG, 0), "leave the pool");
    is_in_pool_ = false;
  }

  // Stores what later commands need to know of this start.
  void remember_start() {
    const FdRef directory = selection_.directory().fd();
    state::remember_paths(selection_.state(), *plan_, request_.policy, selection_.place());
    if (request_.options) state::keep_options(directory, *request_.options);
    if (request_.is_for_copy) return;
    state::forget_run_ending(directory);
    selection_.staging().keep_image(*plan_, notify_);
    state::keep_last_view(directory, *plan_);
  }

  // The shared terminal starts as a copy of the caller's.
  void leave_terminal() {
    terminal_ = {.size = window_size(STDERR_FILENO),
                 .awaits_viewer = request_.sharing == Sharing::attached,
                 .on_started = [this] { hooks_.on_started(plan_->name); }};
    if (terminal_.awaits_viewer)
      terminal_.modes = supervisor::HostTerminal(request_.terminal).modes();
    hooks_.on_live(selection_.directory().fd());
  }

  [[nodiscard]] std::vector<std::string> command() const {
    return request_.command.empty() ? default_shell(*plan_) : request_.command;
  }

  void begin_work(supervisor::Supervisor& supervisor, supervisor::RunLog& log) {
    if (on_ready_) {
      log.commit();
      if (request_.on_live) request_.on_live(*plan_);
      on_ready_(plan_->name);
    } else if (request_.sharing != Sharing::none) {
      shared_ = &supervisor.start_shared(command(), terminal_);
    } else {
      supervisor.start(command(), request_.terminal);
    }
    has_run_ = true;
    for (const workspace::StagedTree& tree : selection_.staging().trees()) {
      if (plan_->strategy == plan::Strategy::overlay) workspace::remove_old_workdir(tree.storage());
    }
  }

  void note_limits(limits::Watchdog& watchdog, const limits::Cgroups& cgroups,
                   supervisor::RunLog& log) {
    const std::optional<protocol::Outcome> stopped = watchdog.final_reason();
    // A timeout does not count against a command that had already exited by itself.
    const bool has_exited = result_.outcome.reason == protocol::TerminationReason::exited;
    if (stopped && (!has_exited || stopped->reason != protocol::TerminationReason::timeout)) {
      result_.outcome = *stopped;
      if (stopped->reason != protocol::TerminationReason::error)
        log.limit(protocol::name_of(stopped->reason), stopped->message);
    }
    for (const auto& [name, message] : cgroups.limits_met()) log.limit(name, message);
  }

  void announce(const plan::Plan& plan, const Attempt& attempt) {
    for (const std::string& notice : plan.notices) notify_(notice);
    plan.trees.empty()
        ? announce_unmasked(plan, notify_)
        : announce_trees(plan, selection_.staging().trees(), attempt.refreshed, notify_);
    const state::Status& status = selection_.staging().status();
    if (status.changes == 0) return;
    const std::string changes = count_of(status.changes, "unapplied change");
    notify_(plan.trees.empty() ? fmt::format("this mode does not show the sandbox's {}", changes)
                               : fmt::format("continuing with {}; --new starts afresh", changes));
  }

  void conclude() {
    state::Staging& staging = selection_.staging();
    result_.plan = *plan_;
    result_.is_default = plan_->name == policy::SandboxName::default_for(plan_->workspace).text();
    const std::string before = staging.status().changes_hash;
    try {
      warn_of_hidden_writes(staging, notify_);
      result_.changes = request_.lists_changes
                            ? staging.settle()
                            : staging.settle_run().value_or(workspace::ChangeSet());
      result_.changed = !result_.changes.empty() && staging.status().changes_hash != before;
      debug("found {}", count_of(staging.status().changes, "staged change"));
      if (!request_.works_in_home)
        report_files_beside_workspace(*plan_, selection_.directory(), started_, notify_);
    } catch (const Error& error) {
      notify_(fmt::format("warning: {}", error.what()));
      return abandon();
    }
    close_log(staging.status().changes);
    if (retirement_ && retire(*retirement_)) return;
    const state::SandboxDirectory& directory = selection_.directory();
    const bool would_go = plan_->image &&
                          staging.status().lifetime == state::Lifetime::while_changed &&
                          !state::holds_work(directory);
    release();
    if (would_go && !directory.is_removed())
      notify_(
          fmt::format("the sandbox {} stays, as it has changed its image's files", plan_->name));
  }

  bool retire(control_request::Retire request) {
    if (state::holds_work(selection_.directory())) return false;
    drop_helpers();
    if (request.keeps_spares) selection_.staging().keep_trees_as_spares();
    state::retire(selection_.directory());
    return true;
  }

  // Cleans up after a failure. Further errors are only logged, so that the first one is reported;
  // the next command recovers whatever is left.
  void abandon() noexcept {
    const auto attempt_to = [](const auto& step) {
      try {
        step();
      } catch (const std::exception& error) {
        debug("while cleaning up: {}", error.what());
      }
    };
    attempt_to([this] { take_trees_back(); });
    attempt_to([this] { follower_.reset(); });
    if (selection_.is_claimed()) {
      attempt_to([this] { state::reclaim_subordinate_files(selection_.directory().fd()); });
      attempt_to([this] {
        if (selection_.staging().status().run_started != 0) selection_.staging().settle();
      });
    }
    attempt_to([this] {
      if (network_) network_->finish_login();
    });
    attempt_to([this] { close_log(std::nullopt); });
    attempt_to([this] { release(); });
  }

  // The run is over, so a failure is only a warning.
  void close_log(std::optional<size_t> changes) {
    if (!log_) return;
    try {
      if (monitor_ && is_debugging()) debug_output_of("the console", monitor_->console());
      if (monitor_ && result_.outcome.reason == protocol::TerminationReason::error)
        log_->console(monitor_->console());
      log_->end(result_.outcome, result_.usage, changes);
      log_->commit();
    } catch (const Error& error) {
      if (has_run_)
        notify_("warning: the audit log lacks its last entries: " + describe_errno(error.code()));
    }
    result_.log = log_->head();
    log_.reset();
  }

  void drop_helpers() {
    follower_.reset();
    monitor_.reset();
    resources_.reset();
  }

  void release() {
    drop_helpers();
    selection_.release(has_run_ && !is_in_pool_);
  }

  const RunRequest& request_;
  const workspace::Notify& notify_;
  workspace::Notify on_ready_;  // if set, there is no main command
  SharedRunHooks hooks_;
  supervisor::SharedTerminal::Options terminal_;
  const supervisor::SharedTerminal* shared_ = nullptr;
  // Taken early, because file timestamps come from a coarse clock that lags by up to a tick.
  const int64_t started_ = wall_clock_now();
  std::vector<Fd> waiting_;  // clients waiting for the stop; closed after the lock is released
  Selection selection_;
  std::shared_ptr<const plan::Plan> plan_;  // the members below refer to it
  RunResult result_;
  std::optional<supervisor::RunLog> log_;
  std::optional<supervisor::Network> network_;
  std::optional<supervisor::Follower> follower_;
  std::optional<AutoApplier> auto_applier_;
  std::shared_ptr<confine::Monitor> monitor_;
  confine::BackendResources resources_;
  std::optional<control_request::Retire> retirement_;
  bool has_run_ = false;
  bool is_in_pool_ = request_.is_pooled;
};

}  // namespace

void confirm_expense(const plan::Plan& plan, const RunRequest& request) {
  if (!plan.remote || plan.remote->expense.empty()) return;
  if (!request.confirm || !request.confirm(plan.remote->expense))
    fail("nothing was created, as that costs money and needs a yes on a terminal, or --yes");
}

RunResult run_sandbox(const RunRequest& request, const workspace::Notify& notify) {
  return Run(request, notify, nullptr).perform();
}

RunResult run_shared(const RunRequest& request, const workspace::Notify& notify,
                     const SharedRunHooks& hooks) {
  return Run(request, notify, nullptr, hooks).perform();
}

RunResult run_without_command(const RunRequest& request, const workspace::Notify& notify,
                              const workspace::Notify& on_ready) {
  return Run(request, notify, on_ready).perform();
}

}  // namespace cordon::runtime
