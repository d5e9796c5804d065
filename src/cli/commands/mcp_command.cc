// `cordon mcp`: offers one sandbox to an agent, on standard input and output.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/preflight.h"
#include "cli/run_options.h"
#include "mcp/session.h"
#include "ops/fork_server_process.h"

namespace cordon::cli {

int mcp_command(const Arguments& arguments) {
  RunOptions options;
  Parser parser(
      "mcp [OPTIONS]",
      "Serves the Model Context Protocol on standard input and output: tools that run commands\n"
      "and edit files in one sandbox. Give your MCP client this command to start.",
      "mcp --allow @npm");
  options.add_choice_of_sandbox(parser);
  options.add_policy(parser);
  add_confirmation_and_progress(parser, options.request);
  parser.parse(arguments, 0);
  runtime::RunRequest& request = options.load();
  preflight(request);
  if (request.name && (request.separate || request.discarded))
    fail("give --name, or else --new or --rm");
  const plan::Place& place = request.place.value();
  const client::ForkServer fork_server(ops::start_fork_server({{"", request}}, print_notice),
                                       place.state_directory.path);

  using enum fork_request::End::Removes;
  const auto removes = request.separate ? if_empty : never;
  mcp::McpSession session(fork_server, {.removes = request.discarded ? always : removes});
  const std::optional<std::string> name = mcp::serve_mcp_on_stdio(session);
  const std::optional<state::SandboxDirectory> directory =
      name ? fork_server.directory(*name) : std::nullopt;
  if (directory && directory->status().changes > 0)
    print_notice(fmt::format("{} staged; see `cordon diff {}`",
                             count_of(directory->status().changes, "change"),
                             directory->name().text()));
  return 0;
}

}  // namespace cordon::cli
