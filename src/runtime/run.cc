#include "runtime/run.h"

#include <unistd.h>

#include <algorithm>

#include "backend/registry.h"
#include "base/text.h"
#include "confine/filter.h"
#include "confine/root.h"
#include "plan/host/beside.h"
#include "runtime/hidden_history.h"
#include "runtime/image_facts.h"
#include "state/git_marks.h"
#include "state/kept_options.h"
#include "state/logs.h"
#include "state/staging.h"
#include "state/subordinate_ownership.h"
#include "state/writable.h"
#include "supervisor/secrets.h"
#include "supervisor/supervisor.h"

namespace cordon {
namespace {

SandboxName generated_name(const Place& place) {
  return SandboxName::after(place.workspace.path, random_hex(3));
}

void check_belongs(const SandboxDirectory& directory, const Place& place) {
  if (directory.workspace() == place.workspace.path) return;
  fail("the sandbox {} belongs to the workspace {}; run it there, or choose another --name",
       directory.name().text(), directory.workspace());
}

// Returns the user's $SHELL if the sandbox shows it, as it does system directories, or else
// /bin/sh.
std::vector<std::string> default_shell(const Plan& plan) {
  const auto shell = std::ranges::find(plan.environment, "SHELL", &Variable::name);
  const std::string path = shell != plan.environment.end() ? shell->value.value_or("") : "";
  if (plan.image && path.starts_with('/')) return {path};
  if (plan.remote) return {"/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash; exec /bin/sh"};
  const ResolvedPath program = resolve_path(path.starts_with('/') ? path : "/");
  const auto shows_it = [&](const Mount& mount) {
    return mount.kind == Mount::Kind::host && is_within(program.path, mount.target);
  };
  return {program.exists() && std::ranges::any_of(plan.mounts, shows_it) ? path : "/bin/sh"};
}

Place place_of(const RunRequest& request) {
  return request.place ? *request.place : find_place(request.policy.workspace);
}

class Run {
 public:
  // With `on_ready` there is no main command, and `on_ready` is called with the sandbox's name once
  // the sandbox is live.
  Run(const RunRequest& request, const Notify& notify, Notify on_ready = nullptr)
      : request_(request),
        notify_(notify),
        on_ready_(std::move(on_ready)),
        place_(place_of(request)),
        choice_(request.policy, place_) {
    check_workspace(place_);
  }

  RunResult perform() {
    // Two concurrent first runs both find no sandbox; the one that loses the race chooses again.
    try {
      while (!choose_and_plan()) {
      }
      execute();
    } catch (const std::exception& error) {
      result_.outcome = {.message = error.what()};
      abandon();
      throw;
    }
    conclude();
    return std::move(result_);
  }

 private:
  // Locks the sandbox, creating it only once the policy is known to be valid. Returns false if
  // another process created or removed the sandbox meanwhile.
  bool choose_and_plan() {
    SandboxName name = request_.name.value_or(SandboxName::default_for(place_.workspace.path));
    Lifetime lifetime = Lifetime::lasting;
    if (!state_) state_ = StateDirectory::open(place_.state_directory.path);
    if (state_) Ledger::recover_if_needed(state_->fd(), notify_);
    const bool is_separate = request_.separate || request_.discarded;
    if (state_ && is_separate) sweep_abandoned(*state_);
    if (state_ && (request_.name || !is_separate))
      directory_ = SandboxDirectory::open(*state_, name);

    const bool is_busy = directory_ && !claim_existing();
    if (is_busy && std::exchange(directory_, std::nullopt)->is_removed()) return false;
    if (is_busy && request_.name) {
      fail(
          "the sandbox {0} is in use by another run; join it with `cordon exec {0}`, or choose "
          "another --name",
          name.text());
    }
    if (!request_.name && (is_separate || is_busy)) {
      name = generated_name(place_);
      if (!on_ready_) lifetime = Lifetime::while_changed;
    }
    if (request_.discarded) lifetime = Lifetime::one_run;
    result_.is_default = name == SandboxName::default_for(place_.workspace.path);

    facts_ = gather_facts(
        request_.policy, place_,
        staging_ ? staging_->storage()
                 : Storage{name.text(), sandbox_path(place_.state_directory.path, name.text())});
    if (request_.policy.image && !choice_.is_remote())
      facts_.image = gather_image_facts(*request_.policy.image, facts_, image_hold_);
    facts_.has_files_beside = find_files_beside(request_.policy, facts_);
    facts_.is_ephemeral =
        (directory_ ? directory_->status().lifetime : lifetime) != Lifetime::lasting;
    facts_.is_detached = static_cast<bool>(on_ready_);
    facts_.has_terminal = !facts_.is_detached && wants_terminal(request_.terminal);
    if (request_.policy.network.may_intercept_tls() && authority_.key.empty())
      authority_ = fetch_authority();
    facts_.network.authority = authority_.certificate;
    const Plan& plan = result_.plan = choice_.plan(facts_);
    if (!network_) confirm_expense(plan, request_);
    if (!network_)
      network_.emplace(request_.policy, place_, plan, authority_,
                       fetch_secrets(plan, place_, request_.command, notify_), request_.command);
    if (!directory_ && !create(name, lifetime)) return false;
    if (is_busy)
      notify_("the default sandbox is in use, so this run has a separate one: " + name.text());
    return true;
  }

  bool claim_existing() {
    if (request_.separate || request_.discarded) {
      fail("a sandbox named {} exists already; choose another --name, or continue it without --{}",
           directory_->name().text(), request_.separate ? "new" : "rm");
    }
    check_belongs(*directory_, place_);
    if (!directory_->claim_for_run()) return false;
    staging_.emplace(Staging::claimed(*directory_, notify_));
    return true;
  }

  bool create(const SandboxName& name, Lifetime lifetime) {
    if (!state_) state_ = StateDirectory::open_or_create(place_.state_directory.path);
    directory_ = SandboxDirectory::create(*state_, name, place_.workspace.path, lifetime);
    if (!directory_) return false;
    is_new_ = true;
    staging_.emplace(*directory_);
    return true;
  }

  // If the host refuses a facility at start-up, that is recorded in the facts and the plan is
  // remade.
  void execute() {
    for (;; result_.plan = choice_.plan(facts_)) {
      try {
        if (!result_.plan.machine || result_.plan.machine->is_prepared)
          return attempt_with_subordinate_ids(result_.plan);
        prepare();
      } catch (const PreparationLost& loss) {
        if (preparations_ > 0) throw;
        notify_(loss.what());
      } catch (const BackendRefused& refusal) {
        choice_.rule_out(refusal.what());
        if (!facts_.storage.pending_strategy) staging_->clear();
      } catch (const ListenerRefused& refusal) {
        if (std::exchange(facts_.listener_is_taken, true)) throw;
        if (result_.plan.filter.intercept_renames) give_up_overlay(refusal);
      } catch (const OverlayRefused& refusal) {
        give_up_overlay(refusal);
      } catch (const LayerRefused&) {
        if (!std::exchange(facts_.can_layer, false)) throw;
      } catch (const IdMappingRefused& refusal) {
        if (!facts_.subordinate_ids) throw;
        notify_(fmt::format("root has one id, as your subordinate ones cannot be used: {}",
                            refusal.what()));
        facts_.subordinate_ids.reset();
      } catch (const CgroupRefused& refusal) {
        refusal.rule_out(facts_.cgroups);
        notify_(fmt::format("a cgroup cannot be used, so another mechanism enforces the limit: {}",
                            refusal.what()));
      }
    }
  }

  void prepare() {
    if (++preparations_ > 3)
      fail("the VM files prepared in {} keep being lost", place_.cache_directory);
    choice_.backend().prepare(result_.plan, notify_);
    facts_.has_separate_cache = has_separate_cache(place_);
  }

  void give_up_overlay(const Error& refusal) {
    if (facts_.storage.pending_strategy || facts_.overlay_obstacle) throw Error(refusal);
    staging_->clear();
    facts_.overlay_obstacle = refusal.what();
  }

  // Remakes the limits, so that a fallback mechanism enforces each one that the engine ignored.
  void adopt_limits(const ConfirmedLimits& confirmed, Cgroups& cgroups) {
    Facts facts = facts_;
    facts.confirmed = confirmed;
    Plan confirmed_plan = make_plan(request_.policy, facts, result_.plan.guarantees);
    result_.plan.limits = std::move(confirmed_plan.limits);
    result_.plan.caveats = std::move(confirmed_plan.caveats);
    if (const auto memory = confirmed.find("memory"); memory != confirmed.end())
      cgroups.watch_oom_events(memory->second);
  }

  void attempt_with_subordinate_ids(const Plan& plan) {
    if (!plan.subordinate_ids) return attempt(plan);
    try {
      attempt(plan);
    } catch (const std::exception&) {
      reclaim_subordinate_files(directory_->fd());
      throw;
    }
    reclaim_subordinate_files(directory_->fd());
  }

  void attempt(const Plan& plan) {
    Cgroups cgroups(plan.limits, request_.policy.allow_nesting);
    staging_->prepare(plan, notify_);
    staging_->begin_run(started_);
    const GitMarks marks = set_git_marks(plan, *directory_, staging_->trees());
    if (plan.remote) check_history_may_be_sent(plan, marks.tracked);
    if (plan.remote) announce(plan);  // before anything is sent
    if (plan.subordinate_ids) restore_subordinate_owners(directory_->fd(), plan);

    SignalQueue signals(supervised_signals());
    StartedGuest guest =
        choice_.backend().start(plan, [&] { cgroups.enter(); }, {notify_, request_.progress});
    monitor_ = guest.monitor;
    if (monitor_) monitor_->amend(result_.plan);
    if (guest.confirmed) adopt_limits(*guest.confirmed, cgroups);
    Watchdog watchdog(plan, guest, cgroups.oom_monitor());
    RunLog& log = log_.emplace(open_log_directory(*directory_), plan,
                               request_.keeps_footprint ? &result_.footprint : nullptr);
    log.start(request_.is_for_copy);
    Supervisor supervisor({plan, guest, watchdog, *network_, log, signals, directory_->fd(),
                           notify_, request_.is_for_copy});
    remember_paths(*state_, plan, request_.policy, place_);
    if (!request_.is_for_copy) staging_->keep_image(plan, notify_);
    if (request_.options) keep_options(directory_->fd(), *request_.options);
    if (!plan.remote) announce(plan);
    if (!guest.warning.empty()) notify_(guest.warning);
    warn_of_history(plan, marks.tracked, supervisor, notify_);
    if (on_ready_) {
      log.commit();
      if (request_.on_live) request_.on_live(plan);
      on_ready_(plan.name);
    } else {
      supervisor.start(request_.command.empty() ? default_shell(plan) : request_.command,
                       request_.terminal);
    }
    has_run_ = true;
    for (const StagedTree& tree : staging_->trees()) tree.tidy();
    result_.outcome = supervisor.supervise(result_.usage);
    has_run_ = supervisor.has_started();
    if (monitor_) monitor_->finish(guest.process);
    guest.process.end();
    // A timeout does not count against a command that had already exited by itself.
    const std::optional<Outcome> final_reason = watchdog.final_reason();
    const bool exited = result_.outcome.reason == TerminationReason::exited;
    if (final_reason && (!exited || final_reason->reason != TerminationReason::timeout)) {
      result_.outcome = *final_reason;
      if (final_reason->reason != TerminationReason::error)
        log.limit(name_of(final_reason->reason), final_reason->message);
    }
    for (const auto& [name, message] : cgroups.limits_met()) log.limit(name, message);
    result_.incidents = supervisor.close_network();
    waiting_ = supervisor.take_waiting();
    // A daemon is slow to remove a container, and nothing runs in it any more, so defer the
    // removal.
    if (plan.guarantees.has_daemon || plan.remote) remains_ = guest.resources;
    if (monitor_) result_.transferred = monitor_->transferred();
    guest.end();
  }

  // The run is over, so a failure is only a warning.
  void close_log(std::optional<size_t> changes) {
    if (!log_) return;
    try {
      if (monitor_ && result_.outcome.reason == TerminationReason::error)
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

  void announce(const Plan& plan) const {
    for (const std::string& notice : plan.notices) notify_(notice);
    const Status& status = staging_->status();
    if (status.changes == 0) return;
    const std::string changes = count_of(status.changes, "unapplied change");
    notify_(plan.trees.empty() ? fmt::format("this mode does not show the sandbox's {}", changes)
                               : fmt::format("continuing with {}; --new starts afresh", changes));
  }

  // Cleans up after a failure. Further errors are ignored so that the first one is reported; the
  // next command recovers whatever is left.
  void abandon() noexcept {
    const auto attempt_to = [](const auto& step) {
      try {
        step();
      } catch (const std::exception&) {
        return;
      }
    };
    if (staging_ && staging_->status().run_started != 0) attempt_to([this] { staging_->settle(); });
    attempt_to([this] { close_log(std::nullopt); });
    attempt_to([this] { remove_if_expired(); });
  }

  void conclude() {
    const std::string before = staging_->status().changes_hash;
    try {
      warn_of_hidden_writes();
      result_.changes = staging_->settle();
      result_.changed = !result_.changes.empty() && staging_->status().changes_hash != before;
      report_files_beside_workspace();
    } catch (const Error& error) {
      notify_(fmt::format("warning: {}", error.what()));
      return abandon();
    }
    close_log(staging_->status().changes);
    remove_if_expired();
  }

  void warn_of_hidden_writes() {
    for (const StagedTree& tree : staging_->trees()) {
      TreeReader staged(tree.staged());
      const auto is_written = [&](const std::string& path) {
        return staged.stamp(path).exists() && !staged.stamp(path).is_special();
      };
      const auto found = std::ranges::find_if(tree.hidden(), is_written);
      if (found != tree.hidden().end())
        notify_(
            fmt::format("the command wrote {}, which is hidden, so that is not staged", *found));
    }
  }

  // Reports files that the command wrote next to the workspace, in the private home. No diff shows
  // them, so they would be lost unnoticed when a sandbox without changes is removed.
  void report_files_beside_workspace() {
    constexpr size_t kMaxNamed = 3;
    // A client of `cordon serve` works in the home on purpose, and fetches its files itself.
    if (!request_.policy.home_alias.empty()) return;
    std::vector<std::string> left = find_left_beside(result_.plan, started_ - kFileClockLag);
    if (left.empty()) return;
    const Plan& plan = result_.plan;
    for (const std::string& path : left) {
      if (staging_->status().lifetime != Lifetime::one_run)
        note_left_beside(*directory_, join(plan.home, relative_to(path, plan.home_inside)));
    }
    const std::string first = left.front();
    if (left.size() > kMaxNamed) {
      left[kMaxNamed] = fmt::format("and {} more", left.size() - kMaxNamed);
      left.resize(kMaxNamed + 1);
    }
    const std::string notice = fmt::format(
        "the command wrote {} beside the workspace, in the private home", join_strings(left, ", "));
    if (staging_->status().lifetime == Lifetime::one_run) {
      const std::string& shared = result_.plan.shared_home;
      return notify_(notice + (shared.empty() ? ", which --rm discards" : " " + shared));
    }
    notify_(fmt::format("{}; that is not staged, so fetch it with `cordon cp {} .`", notice,
                        shell_word(result_.plan.name + ":" + first)));
  }

  void remove_if_expired() {
    monitor_.reset();
    remains_.reset();
    if (staging_ && is_new_ && !has_run_) {
      directory_->remove();
    } else if (staging_ && is_expired(*directory_)) {
      retire(*directory_);
    }
    if (state_ && !has_run_) state_->undo_create();
  }

  const RunRequest& request_;
  const Notify& notify_;
  Notify on_ready_;
  // Taken early, because file timestamps come from a coarse clock that lags by up to a tick.
  const int64_t started_ = wall_clock_now();
  Place place_;
  BackendChoice choice_;
  std::vector<Fd> waiting_;  // clients waiting for the stop; closed after the lock is released
  std::optional<StateDirectory> state_;
  std::optional<SandboxDirectory> directory_;
  std::optional<Staging> staging_;
  Facts facts_;
  Fd image_hold_;
  Authority authority_;
  RunResult result_;
  std::optional<RunLog> log_;
  std::optional<Network> network_;
  std::shared_ptr<Monitor> monitor_;
  BackendResources remains_;  // refers to the plan, so it must be declared after `result_`
  bool is_new_ = false;
  bool has_run_ = false;
  int preparations_ = 0;
};

}  // namespace

void confirm_expense(const Plan& plan, const RunRequest& request) {
  if (!plan.remote || plan.remote->expense.empty()) return;
  if (!request.confirm || !request.confirm(plan.remote->expense))
    fail("nothing was created, as that costs money and needs a yes on a terminal, or --yes");
}

RunResult run_sandbox(const RunRequest& request, const Notify& notify) {
  return Run(request, notify).perform();
}

// The supervisor keeps the terminal until the sandbox is live, so that a secret's command can
// prompt and Ctrl-C works.
void supervise_sandbox(const RunRequest& request, const Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached) {
  const auto detach = [&](const std::string& name) {
    setsid();
    check(chdir("/"), "leave the workspace");
    close_inherited_fds();
    silence_standard_fds();
    on_detached(name);
  };
  Run run(request, notify, detach);
  at_end(run.perform());
}

std::string create_sandbox(const RunRequest& request, const Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end) {
  Pipe answer = make_pipe();
  const auto supervise = [&] {
    answer.read.close();
    try {
      supervise_sandbox(request, notify, at_end, [&](const std::string& name) {
        write_all(std::exchange(answer.write, {}), "+" + name, "the sandbox's name");
      });
    } catch (const std::exception& error) {
      write_all(answer.write, fmt::format("-{}", error.what()), "the reason");
    }
    return 0;
  };
  fork_process(0, [&] {
    fork_process(0, supervise).disown();
    return 0;
  }).wait();
  answer.write.close();
  const std::string reply = read_all(answer.read);
  if (!reply.starts_with('+'))
    throw Error(reply.empty() ? "the sandbox's supervisor died as it started" : reply.substr(1));
  return reply.substr(1);
}

Plan explain_sandbox(const RunRequest& request) {
  const Place place = place_of(request);
  BackendChoice choice(request.policy, place);
  check_workspace(place);
  const bool is_separate = request.separate || request.discarded;
  const SandboxName name = request.name.value_or(
      is_separate ? generated_name(place) : SandboxName::default_for(place.workspace.path));
  Storage storage{name.text(), sandbox_path(place.state_directory.path, name.text())};
  const std::optional<StateDirectory> state = StateDirectory::open(place.state_directory.path);
  if (auto directory =
          state && !is_separate ? SandboxDirectory::open(*state, name) : std::nullopt) {
    check_belongs(*directory, place);
    storage = Staging(*directory).storage();
  }
  Facts facts = gather_facts(request.policy, place, storage);
  if (Fd hold; request.policy.image && !choice.is_remote())
    facts.image = gather_image_facts(*request.policy.image, facts, hold);
  facts.has_files_beside = find_files_beside(request.policy, facts);
  return choice.plan(facts, true);
}

void prepare_sandbox(const RunRequest& request, const Notify& notify) {
  const Plan plan = explain_sandbox(request);
  const Backend& backend = backend_named(plan.guarantees.backend);
  if (plan.machine && !plan.machine->is_prepared && !backend.obstacle(place_of(request), false))
    backend.prepare(plan, notify);
}

}  // namespace cordon
