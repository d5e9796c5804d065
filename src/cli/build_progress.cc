#include "cli/build_progress.h"

#include <unistd.h>

#include <memory>

#include "base/colours.h"
#include "base/text.h"
#include "cli/interactive.h"
#include "cli/network_summary.h"
#include "cli/output.h"

namespace cordon::cli {
namespace {

// A step's output is hostile, so it is shown line by line, without its control characters.
class StepOutput {
 public:
  void add(std::string_view bytes) {
    constexpr size_t kMaxLine = 16 << 10;
    pending_ += bytes;
    const size_t end = pending_.find_last_of("\r\n") + 1;
    show(pending_.size() - end > kMaxLine ? pending_.size() : end);
  }
  void finish() { show(pending_.size()); }

 private:
  void show(size_t size) {
    std::string text;
    std::string_view rest = std::string_view(pending_).substr(0, size);
    while (!rest.empty()) {
      const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
      if (end > 0) text += "  | " + printable(without_colours(rest.substr(0, end)), "\t") + "\n";
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    pending_.erase(0, size);
    if (!is_quiet()) write_all(STDERR_FILENO, text, "the standard error");
  }

  std::string pending_;
};

std::string step_heading(const ops::BuildStepReport& step) {
  constexpr size_t kMaxShown = 160;
  std::vector<std::string> words;
  for (const std::string_view word : split(step.instruction, ' ')) words.emplace_back(word);
  std::string text = join_strings(words, " ");
  if (text.size() > kMaxShown) text = text.substr(0, text.rfind(' ', kMaxShown)) + " ...";
  const bool has_name = !parse_number<size_t>(step.stage);
  return fmt::format("[{}/{}{}] {}{}", step.number, step.total, has_name ? " " + step.stage : "",
                     text, step.is_cached ? " (cached)" : "");
}

}  // namespace

void show_build_progress(ops::BuildRequest& request, bool pulls_without_asking) {
  const auto output = std::make_shared<StepOutput>();
  const bool is_off = request.policy.network.mode == policy::NetworkMode::none;
  request.shows_pulls = isatty(STDERR_FILENO) == 1 && !is_quiet();
  request.confirm_pull = [pulls_without_asking](const std::vector<std::string>& images) {
    if (pulls_without_asking || !can_ask()) return pulls_without_asking;
    for (const std::string& image : images) print_error("the build needs the image " + image);
    return ask("pull from this machine, with your registry logins? [y/n]", "yn") == 'y';
  };
  request.on_step = [](const ops::BuildStepReport& step) { print_notice(step_heading(step)); };
  request.on_output = [output](std::string_view bytes) { output->add(bytes); };
  request.on_incidents = [output, is_off](const supervisor::Incidents& incidents) {
    output->finish();
    summarise_network(incidents, is_off, "");
  };
  request.notify = print_notice;
}

}  // namespace cordon::cli
