#include "protocol/command_client.h"

#include "support.h"

namespace cordon::protocol {
namespace {

Outcome outcome_after(const CommandEvent& event, std::optional<Outcome> of_sandbox = {}) {
  message::Spawn request;
  request.command = 1;
  request.arguments = {"tool"};
  CommandClient client(request);
  if (of_sandbox) client.set_sandbox_outcome(*of_sandbox);
  client.handle(event);
  return client.outcome();
}

TEST(CommandClient, EachEndHasItsExitCode) {
  EXPECT_EQ(outcome_after(message::Exited{1, 3}).exit_code, 3);
  EXPECT_EQ(outcome_after(message::Exited{1, 0, SIGTERM}).exit_code, 128 + SIGTERM);
  EXPECT_EQ(outcome_after(message::SpawnFailed{1, true, ENOENT}).exit_code, 127);
  EXPECT_EQ(outcome_after(message::SpawnFailed{1, true, EACCES}).exit_code, 126);
}

TEST(CommandClient, AnotherCommandsExitIsNoSuccess) {
  EXPECT_EQ(outcome_after(message::Exited{2, 0}).exit_code, kExitError);
}

TEST(CommandClient, ALimitExplainsAKillButNotACommandsOwnExit) {
  const Outcome limit = stopped_by(TerminationReason::timeout, "too slow");
  EXPECT_EQ(outcome_after(message::Exited{1, 0, SIGKILL}, limit).exit_code, kExitTimeout);
  EXPECT_EQ(outcome_after(message::Exited{1, 0}, limit).exit_code, 0);
}

}  // namespace
}  // namespace cordon::protocol
