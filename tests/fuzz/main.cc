// Without CORDON_FUZZ_TARGET, it lists the targets. With it, it first puts that target's seeds into
// the corpus, which is the last argument.
#include <unistd.h>

#include "base/error.h"
#include "sys/files.h"
#include "target.h"

namespace cordon::fuzz {

std::map<std::string, Target>& targets() {
  static std::map<std::string, Target> all;
  return all;
}

namespace {

Target chosen;

void choose(const char* corpus) {
  const char* name = getenv("CORDON_FUZZ_TARGET");
  if (name == nullptr) {
    for (const auto& [each, target] : targets()) puts(each.c_str());
    exit(0);
  }
  // Some targets write files by the input's orders, and the guard under test may fail.
  REQUIRE(access("/run/cordon/cordon-guest", F_OK) == 0);
  chosen = targets().at(name);
  const Fd directory = try_open(kCurrentDirectory, corpus, kOpenDirectory);
  int number = 0;
  for (const std::string& seed : chosen.seeds()) {
    // A seed that is refused would lead nowhere.
    surely([&] { chosen.run(seed); });
    if (directory) replace_file(directory, fmt::format("seed-{}", ++number), seed);
  }
}

}  // namespace
}  // namespace cordon::fuzz

// NOLINTNEXTLINE(readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  cordon::fuzz::choose((*words)[*count - 1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    cordon::fuzz::chosen.run({reinterpret_cast<const char*>(data), size});
  } catch (const cordon::Error&) {
    return 0;
  }
  return 0;
}
