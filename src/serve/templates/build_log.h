// The lines of a build, within a bound on their number and size.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

namespace cordon::serve {

struct BuildLogLine {
  // The numeric values are stored, so they must not change.
  enum class Level : uint8_t { debug, info, warn, error };
  friend constexpr Level last_value(Level /*any*/) { return Level::error; }
  int64_t time = 0;
  Level level = Level::info;
  std::string step;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.time, self.level, self.step, self.text); }
};

using BuildLogLines = std::vector<BuildLogLine>;

// Thread-safe. Lines are only ever appended, as clients count those that they have. Past the bound,
// the last few are held back until `close`, because they say why a build has failed.
class BuildLog {
 public:
  void set_step(std::string step);
  [[nodiscard]] std::string step() const;
  void add(BuildLogLine::Level level, std::string_view text);
  // For a command's output, which may end in the middle of a line.
  void add_output(std::string_view bytes);
  [[nodiscard]] BuildLogLines lines() const;

  // Returns the whole log, for `decode_build_log`.
  std::string close();

 private:
  void append(BuildLogLine::Level level, std::string_view text);
  void flush();

  mutable std::mutex mutex_;
  std::string step_ = "base";
  std::string partial_;
  BuildLogLines lines_;
  size_t bytes_ = 0;
  std::deque<BuildLogLine> tail_;
  size_t dropped_ = 0;
};

BuildLogLines decode_build_log(std::string_view bytes);

}  // namespace cordon::serve
