// Children that borrow their parent's memory.
#include "sys/process.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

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
#endif

}  // namespace
}  // namespace cordon
