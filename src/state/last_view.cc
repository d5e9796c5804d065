#include "state/last_view.h"

#include <unistd.h>

#include "base/record.h"
#include "plan/path_access.h"
#include "state/logs.h"

namespace cordon::state {
namespace {

// Format 1 has no such record, but the start entry of its log has the same facts. The log shortens
// a long list, and holds only UTF-8.
std::optional<LastView> migrate_last_view(const SandboxDirectory& directory) {
  const std::optional<audit::LogEntry> start = read_last_run(directory).start;
  if (!start) return std::nullopt;
  LastView view{start->text("place").empty() ? start->text("backend") : "",
                start->texts("backend_options"), start->text("mode"), start->text("home"),
                start->texts("hidden")};
  for (const std::string& path : view.hidden) {
    if (!path.starts_with('/') || path.find("\ufffd") != std::string::npos)
      fail(
          "the log of {} does not hold all of its hidden paths; start it with `cordon create` for "
          "the copy",
          directory.name().text());
  }
  return view;
}

}  // namespace

void keep_last_view(FdRef sandbox, const plan::Plan& plan) {
  LastView view{.backend = std::string(plan.remote ? "" : plan.backend.name),
                .mode = std::string(policy::name_of(plan.mode)),
                .shared_home = plan.shared_home,
                .hidden = plan::hidden_paths(plan),
                .shown = plan.staging.shown_patterns,
                .image_home = {plan.users.has_image_home ? plan.home_inside : ""}};
  for (const auto& [key, value] : plan.backend_options)
    view.backend_options.push_back(fmt::format("{}={}", key, value));
  overwrite_file(sandbox, kLastViewFile, encode_record(view));
}

std::optional<LastView> read_last_view(const SandboxDirectory& directory) {
  const Fd file = try_open(directory.fd(), kLastViewFile, O_RDONLY);
  if (!file && errno == ENOENT) return migrate_last_view(directory);
  if (!file) fail_errno("read how {} was last started", directory.name().text());
  return decode_record<LastView>(read_all(file), "the record of the sandbox's last start");
}

}  // namespace cordon::state
