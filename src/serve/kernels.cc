#include "serve/kernels.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "serve/exchange.h"
#include "sys/debug_log.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxStderrBytes = 2 << 10;
constexpr size_t kMaxKernels = 32;  // beside those of kListedLanguages
constexpr std::array kListedLanguages = {"python", "javascript"};

std::string default_context_id(const std::string& language) { return "default-" + language; }

bool is_listed_default(const std::string& id) {
  return std::ranges::count(kListedLanguages, id, default_context_id) > 0;
}

}  // namespace

Json Kernel::describe() const {
  return Fields{{"id", id_}, {"language", language_}, {"cwd", directory_}};
}

std::unique_lock<std::timed_mutex> Kernel::take_turn(const client::Tick& tick) {
  std::unique_lock lock(turn_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(100))) tick();
  return lock;
}

// Each answer ends with a NUL, which JSON never holds. Returns false if the interpreter ends first,
// and throws if the sandbox does.
bool Kernel::relay(client::Job& job, const Sink& sink, const client::Tick& tick) {
  while (!is_answered_) {
    const std::optional<client::Job::Output> output = job.read(tick);
    if (!output) {
      job.check_sandbox_lives();
      return false;
    }
    if (output->port == protocol::Port::output) {
      const size_t end = output->bytes.find('\0');
      is_answered_ = end != std::string::npos;
      sink(std::string_view(output->bytes).substr(0, end));
    } else {
      errors_ += output->bytes;
      errors_.erase(0, errors_.size() - std::min(errors_.size(), kMaxStderrBytes));
    }
    tick();
  }
  return true;
}

std::shared_ptr<client::Job> Kernel::ready_job(const Starter& starter, const client::Tick& tick) {
  if (const std::lock_guard lock(mutex_); job_ && job_->is_running()) return job_;
  std::shared_ptr<client::Job> job = starter(language_, directory_);
  errors_.clear();
  is_answered_ = false;
  if (!relay(
          *job, [](std::string_view) {}, tick))
    refuse(400, "the interpreter did not start: {}", trim(errors_));
  const std::lock_guard lock(mutex_);
  return job_ = job;
}

// If the code ignores SIGINT, the interpreter is killed and its state is lost.
void Kernel::interrupt(client::Job& job) {
  if (is_answered_) return;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(10);
  const client::Tick tick = [&] {
    if (Clock::now() >= deadline) fail("it goes on");
  };
  try {
    job.signal(SIGINT);
    if (relay(
            job, [](std::string_view) {}, tick))
      return;
  } catch (const Error& error) {
    debug("killing an interpreter that cannot be interrupted: {}", error.what());
  }
  kill();
}

void Kernel::execute(const Json& request, const Starter& starter, const Sink& sink,
                     const client::Tick& tick) {
  const auto turn = take_turn(tick);
  const std::shared_ptr<client::Job> job = ready_job(starter, tick);
  bool is_mid_line = false;
  const Sink pass_on = [&](std::string_view lines) {
    if (!lines.empty()) is_mid_line = lines.back() != '\n';
    sink(lines);
  };
  is_answered_ = false;
  try {
    sink("");
    if (!job->write(request.dump() + "\n", tick)) job->signal(SIGKILL);
    if (relay(*job, pass_on, tick)) return;
  } catch (const std::exception&) {
    interrupt(*job);
    throw;
  }
  kill();
  if (is_mid_line) fail("the interpreter ended in the middle of a result");
  const protocol::Outcome outcome = job->outcome();
  const Json error = Fields{
      {"type", "error"},
      {"name", "ContextEnded"},
      {"value", outcome.message.empty() ? "the context's process ended, and its state is lost"
                                        : outcome.message},
      {"traceback", errors_}};
  sink(error.dump() + "\n");
}

void Kernel::restart(const Starter& starter, const client::Tick& tick) {
  kill();
  const auto turn = take_turn(tick);
  ready_job(starter, tick);
}

void Kernel::kill() {
  const std::lock_guard lock(mutex_);
  if (const std::shared_ptr<client::Job> job = std::exchange(job_, nullptr)) job->signal(SIGKILL);
}

void Kernels::add_defaults(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_defaults_, true)) return;
  for (const char* language : kListedLanguages)
    all_.push_back(std::make_shared<Kernel>(default_context_id(language), language, directory));
}

std::shared_ptr<Kernel> Kernels::add(const std::string& language, const std::string& directory,
                                     const std::string& user, bool is_default) {
  std::string id = is_default ? default_context_id(language) : random_hex(12);
  if (is_default && !user.empty()) id += "@" + user;
  const std::lock_guard lock(mutex_);
  if (const auto found = std::ranges::find(all_, id, &Kernel::id); found != all_.end())
    return *found;
  const size_t counted = all_.size() - std::ranges::count_if(all_, is_listed_default, &Kernel::id);
  if (counted >= kMaxKernels && !is_listed_default(id))
    refuse(429, "a sandbox may have {} contexts", kMaxKernels);
  return all_.emplace_back(std::make_shared<Kernel>(id, language, directory, user));
}

std::shared_ptr<Kernel> Kernels::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(all_, id, &Kernel::id);
  if (found == all_.end()) refuse(404, "the context {} was not found", id);
  return *found;
}

void Kernels::remove(const std::string& id) {
  const std::shared_ptr<Kernel> kernel = find(id);
  kernel->kill();
  const std::lock_guard lock(mutex_);
  std::erase(all_, kernel);
}

void Kernels::give_up(const std::string& id) {
  if (!is_listed_default(id)) remove(id);
}

std::vector<std::shared_ptr<Kernel>> Kernels::list() {
  const std::lock_guard lock(mutex_);
  return all_;
}

}  // namespace cordon::serve
