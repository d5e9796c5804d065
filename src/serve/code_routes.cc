// The code interpreter: /execute and /contexts.
#include "base/text.h"
#include "serve/routes.h"

namespace cordon::serve {
namespace {

// Python reads JSON's strings and objects as its own. The working directory leaves the module path
// first, so that no file there is taken for a module that the interpreter imports.
const std::string& interpreter_program() {
  static const std::string kProgram = [] {
    const Json sources = interpreter_sources();
    return fmt::format(
        "import sys\nsys.path[:] = filter(None, sys.path)\n{}\ninstall({}, 'main').serve()",
        sources.text("__init__.py"), sources.dump());
  }();
  return kProgram;
}

// The interpreter's source is passed in an environment variable, so that the log and `ps` show a
// short command.
Kernel::Starter starter_for(const RequestContext& context) {
  return [&context](const std::string& language, const std::string& directory) {
    const client::Job::Request request{
        .command = {"python3", "-u", "-c", "import os; exec(os.environ.pop('CORDON_INTERPRETER'))",
                    language},
        .directory = directory,
        .variables =
            environment_of(context.record, {{"CORDON_INTERPRETER", interpreter_program()}}),
        .has_input = true};
    return std::make_unique<client::Job>(context.reach(), request, context.exchange.tick());
  };
}

std::string language_in(const Json& request) {
  std::string language = lower_case(request.text("language", "python"));
  if (language.empty() || language.size() > 64 ||
      language.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos)
    refuse(400, "that is no language's name");
  if (language == "js") return "javascript";
  if (language == "ts") return "typescript";
  return language;
}

// A context's process keeps the user that it was started as.
std::shared_ptr<Kernel> own_context(const RequestContext& context, const std::string& id) {
  std::shared_ptr<Kernel> kernel = context.instance.kernels().find(id);
  if (kernel->user() != context.user)
    refuse(400, "the context {} runs as {}; name that user, or create another context", id,
           kernel->user().empty() ? context.record.started.user : kernel->user());
  return kernel;
}

void execute(const RequestContext& context) {
  Exchange& exchange = context.exchange;
  const Json request = exchange.read_json();
  variables_in(request, "env_vars");
  const Json payload = Fields{{"code", request.text("code")}, {"env", request.pairs("env_vars")}};
  context.fleet.reach(context.instance);
  Kernels& kernels = context.instance.kernels();
  const std::string id = request.text("context_id", "");
  const std::shared_ptr<Kernel> kernel =
      id.empty()
          ? kernels.add(language_in(request), default_directory(context.record), context.user, true)
          : own_context(context, id);
  const auto sink = [&](std::string_view lines) {
    if (exchange.status() == 0) exchange.begin("application/x-ndjson");
    exchange.send(lines);
  };
  try {
    kernel->execute(payload, starter_for(context), sink, exchange.tick());
  } catch (const Error& error) {
    if (id.empty() && exchange.status() == 0) kernels.give_up(kernel->id());
    // The SDKs know that a sandbox has ended during an execution by its stream breaking off. That
    // must hold also while the interpreter starts.
    if (status_for(error) == 502 && exchange.status() == 0) sink("");
    throw;
  }
  exchange.end();
}

void create_context(const RequestContext& context) {
  const Json request = context.exchange.read_json();
  Kernels& kernels = context.instance.kernels();
  const std::shared_ptr<Kernel> kernel =
      kernels.add(language_in(request), absolute_in(context.record, request.text("cwd", "")),
                  context.user, false);
  try {
    kernel->restart(starter_for(context), context.exchange.tick());
  } catch (const std::exception&) {
    kernels.remove(kernel->id());
    throw;
  }
  context.exchange.reply(200, kernel->describe());
}

}  // namespace

bool route_code(const RequestContext& context) {
  Exchange& exchange = context.exchange;
  Kernels& kernels = context.instance.kernels();
  kernels.add_defaults(default_directory(*context.instance.record()));
  if (exchange.is("POST", "/execute")) {
    execute(context);
  } else if (exchange.is("POST", "/contexts")) {
    create_context(context);
  } else if (exchange.is("GET", "/contexts")) {
    Json::List all;
    for (const std::shared_ptr<Kernel>& kernel : kernels.list()) all.push_back(kernel->describe());
    exchange.reply(200, all);
  } else if (exchange.is("DELETE", "/contexts/*")) {
    kernels.remove(exchange.part());
    exchange.reply(204);
  } else if (exchange.is("POST", "/contexts/*/restart")) {
    own_context(context, exchange.part())->restart(starter_for(context), exchange.tick());
    exchange.reply(204);
  } else {
    return false;
  }
  return true;
}

}  // namespace cordon::serve
