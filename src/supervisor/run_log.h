// What one run writes in its sandbox's audit log. docs/monitoring.md lists the entries.
#pragma once

#include <string>

#include "audit/recorder.h"
#include "plan/plan.h"
#include "protocol/control.h"
#include "supervisor/footprint.h"
#include "sys/mount.h"

namespace cordon::supervisor {

class RunLog {
 public:
  // `footprint` may be null.
  RunLog(FdRef log_directory, const plan::Plan& plan, Footprint* footprint)
      : recorder_(log_directory), plan_(plan), footprint_(footprint) {}

  void start(bool is_for_copy);
  void command(const protocol::LiveCommand& command, const message::Spawn& request);
  void exit(const message::Exited& exited);
  void exit(const message::SpawnFailed& failure, std::string_view program);
  void network(const protocol::GatewayEvent& event);
  void git(const protocol::GitUse& use);
  void traced(const message::Traced& use);
  // These three are what an agent's hooks report. `prompt` writes at once, and returns the number
  // of entries before its own.
  uint64_t prompt(uint64_t number, const std::string& text);
  void ignored_prompt();
  void reported_command(const std::string& line);
  // At a turn's end, so that its repeated events are not counted for the next.
  void write_counts() { recorder_.flush_counts(); }
  void request(const protocol::WaitingRequest& request);
  // `by` is "user", "rule", "timeout" or "end".
  void answer(const protocol::WaitingRequest& request, bool is_yes, std::string_view by);
  void rule(const policy::Assignment& rule);
  void publication(const protocol::PublishedPort& published);
  void narrowing(const control_request::Narrow& narrowing);
  void refusal(const std::string& line, const std::string& rule);
  void limit(std::string_view name, const std::string& message);
  void console(std::string_view text);
  void stop(std::string_view by);
  // `changes` is missing if they could not be counted.
  void end(const protocol::Outcome& outcome, const protocol::Usage& usage,
           std::optional<size_t> changes);

  // Writes the pending entries that are due. Throws on failure, because a run must not go on
  // unlogged.
  void commit();
  [[nodiscard]] std::optional<Clock::time_point> due() const { return recorder_.due(); }
  [[nodiscard]] audit::LogHead head() const { return recorder_.head(); }

 private:
  bool host_has(std::string_view path);
  void record_path_access(const message::Traced& use);

  audit::Recorder recorder_;
  const plan::Plan& plan_;
  Footprint* footprint_;
  Fd host_root_;
  std::vector<MountedFilesystem> host_mounts_;
};

}  // namespace cordon::supervisor
