// A sandbox's code contexts. Each is the program in interpreter/, running inside.
#pragma once

#include "base/json.h"
#include "client/job.h"

namespace cordon::serve {

// The name and the text of each file in interpreter/.
TextPairs interpreter_sources();

class Kernel {
 public:
  // Starts the interpreter with these arguments in this directory.
  using Starter = std::function<std::unique_ptr<client::Job>(const std::string& language,
                                                             const std::string& directory)>;
  using Sink = std::function<void(std::string_view lines)>;

  // `user` is empty for the sandbox's default user.
  Kernel(std::string id, std::string language, std::string directory, std::string user = "")
      : id_(std::move(id)),
        language_(std::move(language)),
        directory_(std::move(directory)),
        user_(std::move(user)) {}

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::string& user() const { return user_; }
  [[nodiscard]] Json describe() const;

  // Runs one request at a time. `sink` is first called with an empty string, just before the code
  // is sent. If `sink` or `tick` throws, the code is interrupted.
  void execute(const Json& request, const Starter& starter, const Sink& sink,
               const client::Tick& tick);
  // Kills the interpreter, losing its state, and starts a new one.
  void restart(const Starter& starter, const client::Tick& tick);
  void kill();

 private:
  std::unique_lock<std::timed_mutex> take_turn(const client::Tick& tick);
  std::shared_ptr<client::Job> ready_job(const Starter& starter, const client::Tick& tick);
  bool relay(client::Job& job, const Sink& sink, const client::Tick& tick);
  void interrupt(client::Job& job);

  std::string id_;
  std::string language_;
  std::string directory_;
  std::string user_;
  std::timed_mutex turn_;
  std::string errors_;        // the tail of the interpreter's stderr
  bool is_answered_ = false;  // whether the last request's answer is complete
  std::mutex mutex_;
  std::shared_ptr<client::Job> job_;
};

class Kernels {
 public:
  // Lists the default contexts of Python and JavaScript, the first time that it is called. Like any
  // default context, they start when they are first given code.
  void add_defaults(const std::string& directory);
  // Throws 429 if there are too many. With `is_default`, returns the language's default
  // context for that user, and creates it if needed.
  std::shared_ptr<Kernel> add(const std::string& language, const std::string& directory,
                              const std::string& user, bool is_default);
  // Throws 404.
  std::shared_ptr<Kernel> find(const std::string& id);
  void remove(const std::string& id);
  // For a context that could not start: removes it, unless `add_defaults` lists it.
  void give_up(const std::string& id);
  std::vector<std::shared_ptr<Kernel>> list();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Kernel>> all_;
  bool has_defaults_ = false;
};

}  // namespace cordon::serve
