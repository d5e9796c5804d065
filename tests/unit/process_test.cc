// Children that borrow their parent's memory.
#include "sys/process.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "support.h"
#include "sys/subprocess.h"

namespace cordon {
namespace {

#ifndef CORDON_SANITIZE  // ASan does not follow a child onto its parent's stack
TEST(SpawnProcess, AChildThatIsKilledHasNotSucceeded) {
  EXPECT_EQ(spawn_process(0, [] {}).wait(), 0);
  EXPECT_THROW(spawn_process(0, [] { syscall(SYS_kill, syscall(SYS_getpid), SIGKILL); }), Error);
}

TEST(SpawnProcess, AChildThatReachesItsProgramHas) {
  const std::vector<std::string> words = {"true"};
  const auto run = [&](const char* path) {
    return spawn_process(0,
                         [&, arguments = c_strings(words), variables = c_strings({})] {
                           exec_program(path, arguments.data(), variables.data());
                         })
        .wait();
  };
  EXPECT_EQ(run("/bin/true"), 0);
  EXPECT_THROW(run("/nonexistent"), Error);
}

TEST(RunProgram, ItGetsOnlyTheGivenEnvironmentAndDescriptors) {
  const Fd given = make_memory_file("given");
  const Fd other(open("/dev/null", O_RDONLY));  // without O_CLOEXEC
  const std::string script = fmt::format("echo $A$HOME; cat <&3; test -e /dev/fd/{}", other.get());
  const ProgramResult result = run_program({.argv = {"/bin/sh", "-c", script},
                                            .environment = {"A=1"},
                                            .output = kCaptured,
                                            .descriptors = {given.get()}});
  EXPECT_EQ(result.output, "1\ngiven");
  EXPECT_EQ(describe_status(result.status), "exited with status 1");
}

TEST(RunProgram, AFailureSaysWhy) {
  const auto shell = [](const char* script) {
    return Program{.argv = {"/bin/sh", "-c", script}, .output = kCaptured};
  };
  EXPECT_EQ(describe_status(run_program(shell("kill -9 $$")).status), "was killed by SIGKILL");
  EXPECT_TRUE(contains(run_program({.argv = {"/absent"}}).output, "No such file"));
  EXPECT_NE(error_of([&] { return run_program(shell("echo too long"), 4); }), "");
}
#endif

}  // namespace
}  // namespace cordon
