// The code interpreter: /execute and /contexts.
#include "serve/routes.h"
#include "base/text.h"

namespace cordon {
namespace {

// The interpreter's source is passed in an environment variable, so that the log and `ps` show a
// short command.
Kernel::Starter starter_for(const Visit& visit) {
  return [&visit](const std::string& language, const std::string& folder) {
    const Job::Request request{
        .command = {"python3", "-u", "-c", "import os; exec(os.environ.pop('CORDON_INTERPRETER'))",
                    language},
        .folder = folder,
        .variables = environment_of(visit.lease,
                                    {{"CORDON_INTERPRETER", std::string(interpreter_source())}}),
        .has_input = true};
    return std::make_unique<Job>(visit.fleet.reach(visit.tenant), request, visit.exchange.tick());
  };
}

std::string language_in(const Json& request) {
  std::string language = lower_case(request.text("language", "python"));
  if (language.empty() || language.size() > 64 ||
      language.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos)
    refuse(400, "that is no language's name");
  return language;
}

void execute(const Visit& visit) {
  Exchange& exchange = visit.exchange;
  const Json request = exchange.read_json();
  variables_in(request, "env_vars");
  const Json order = Fields{{"code", request.text("code")}, {"env", request.pairs("env_vars")}};
  visit.fleet.reach(visit.tenant);
  Kernels& kernels = visit.tenant.kernels();
  const std::string id = request.text("context_id", "");
  const std::shared_ptr<Kernel> kernel =
      id.empty() ? kernels.add(language_in(request), usual_folder(visit.lease), true)
                 : kernels.find(id);
  const auto sink = [&](std::string_view lines) {
    if (exchange.status() == 0) exchange.begin("application/x-ndjson");
    exchange.send(lines);
  };
  try {
    kernel->execute(order, starter_for(visit), sink, exchange.tick());
  } catch (const Error&) {
    if (id.empty() && exchange.status() == 0) kernels.remove(kernel->id());
    throw;
  }
  exchange.end();
}

void create_context(const Visit& visit) {
  const Json request = visit.exchange.read_json();
  Kernels& kernels = visit.tenant.kernels();
  const std::shared_ptr<Kernel> kernel =
      kernels.add(language_in(request), absolute_in(visit.lease, request.text("cwd", "")), false);
  try {
    kernel->restart(starter_for(visit), visit.exchange.tick());
  } catch (const std::exception&) {
    kernels.remove(kernel->id());
    throw;
  }
  visit.exchange.reply(200, kernel->describe());
}

}  // namespace

bool route_code(const Visit& visit) {
  Exchange& exchange = visit.exchange;
  Kernels& kernels = visit.tenant.kernels();
  if (exchange.is("POST", "/execute")) {
    execute(visit);
  } else if (exchange.is("POST", "/contexts")) {
    create_context(visit);
  } else if (exchange.is("GET", "/contexts")) {
    Json::List all;
    for (const std::shared_ptr<Kernel>& kernel : kernels.list()) all.push_back(kernel->describe());
    exchange.reply(200, all);
  } else if (exchange.is("DELETE", "/contexts/*")) {
    kernels.remove(exchange.part());
    exchange.reply(204);
  } else if (exchange.is("POST", "/contexts/*/restart")) {
    kernels.find(exchange.part())->restart(starter_for(visit), exchange.tick());
    exchange.reply(204);
  } else {
    return false;
  }
  return true;
}

}  // namespace cordon
