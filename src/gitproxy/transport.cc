#include "gitproxy/transport.h"

#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "base/path.h"
#include "base/text.h"
#include "sys/local_socket.h"
#include "sys/poller.h"

namespace cordon::gitproxy {
namespace {

constexpr const char* kStandInSocket = "stand-in";
constexpr const char* kHttpClientName = "git-remote-https";

// Always in quotes, as git-shell and the forges expect.
std::string quoted_path(std::string_view path) {
  std::string quoted = "'";
  for (const char letter : path)
    quoted += letter == '\'' || letter == '!' ? fmt::format("'\\{}'", letter) : std::string{letter};
  return quoted + "'";
}

std::string ssh_command(const Call& call) {
  std::string command = environment_value("GIT_SSH_COMMAND");
  if (command.empty()) command = call.setting("core.sshcommand");
  if (!command.empty()) return command;
  const std::string program = environment_value("GIT_SSH");
  return program.empty() ? "ssh" : shell_word(program);
}

// As git's ssh.variant, except that an unknown program is taken for a wrapper of OpenSSH's.
std::string ssh_variant(const Call& call, std::string_view command) {
  std::string variant = environment_value("GIT_SSH_VARIANT");
  if (variant.empty()) variant = call.setting("ssh.variant", "auto");
  if (variant != "auto") return variant;
  return command.substr(0, command.find(' ')).ends_with("plink") ? "plink" : "ssh";
}

}  // namespace

Child start_ssh(const Call& call, const Remote& remote, std::string_view service) {
  const protocol::GitUrl& url = remote.url;
  const std::string command = ssh_command(call);
  const std::string variant = ssh_variant(call, command);
  Argv argv = {"sh", "-c", (command == "ssh" ? "exec " : "") + command + " \"$@\"", "ssh"};
  Argv variables;
  if (variant == "ssh" && service == "git-upload-pack") {
    append(argv, {"-o", "SendEnv=GIT_PROTOCOL"});
    variables.emplace_back("GIT_PROTOCOL=version=2");
  }
  if (!url.port.empty()) append(argv, {variant == "ssh" ? "-p" : "-P", url.port});
  argv.push_back(url.login.empty() ? url.host : url.login + "@" + url.host);
  argv.push_back(fmt::format("{} {}", service, quoted_path(url.path)));
  return call.tools().start(std::move(argv), variables);
}

// The URL reaches git among its settings, as anyone can read a program's arguments.
HttpClient::HttpClient(const Call& call, const Remote& remote) {
  const HostTools& tools = call.tools();
  const std::string programs(trim(tools.run({"git", "--exec-path"})));
  const std::string path = join(call.directory(), "bin");
  make_directories(path, S_IRWXU);
  directory_ = open_file(kCurrentDirectory, path, kOpenDirectory);
  check(symlinkat(read_link(kCurrentDirectory, "/proc/self/exe").c_str(), directory_.get(), "git"),
        "make a link in {}", path);
  listener_ = listen_in(directory_, kStandInSocket);
  // This name of the directory holds no colon.
  child = tools.start({join(programs, kHttpClientName), remote.grant.name},
                      {fmt::format("PATH=/proc/{}/fd/{}:{}:{}", getpid(), directory_.get(),
                                   programs, tools.search_path())});
}

bool HttpClient::connect_version_2() {
  write_all(child.input, "stateless-connect git-upload-pack\n", kHttpClientName);
  std::string line;
  for (char letter = 0; letter != '\n'; line += letter) {
    if (read_up_to(child.output, {&letter, 1}).empty()) fail("{} gave no answer", kHttpClientName);
  }
  return line == "\n";
}

FdRef HttpClient::take_over(std::string_view command) {
  write_all(child.input, fmt::format("{}\n\n", command), kHttpClientName);
  Poller poller;
  poller.watch(listener_, POLLIN,
               [&] { connection_ = Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); });
  poller.watch(child.output, POLLIN, [] {});
  poller.wait();
  if (!connection_) fail("the server does not speak git's smart HTTP protocol");
  // First come the refs of the command.
  while (protocol::expect_pkt(connection_) != protocol::kFlushPkt) {
  }
  return connection_;
}

void HttpClient::add_to_request(std::string_view bytes) const {
  for (size_t at = 0; at < bytes.size(); at += protocol::kMaxPktPayload) {
    write_all(connection_, protocol::make_pkt(bytes.substr(at, protocol::kMaxPktPayload)),
              kHttpClientName);
  }
}

void HttpClient::end_request() const {
  write_all(connection_, protocol::kFlushPkt, kHttpClientName);
}

// Nothing is closed first, as that would end a request that is only half written.
void HttpClient::explain_failure() {
  char byte = 0;
  if (connection_ && recv(connection_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0) {
    connection_.close();
    child.input.close();
  }
  if (child.process.peek_status(std::chrono::seconds(1))) child.finish("git");
}

int stand_in_for_git(char** argv) {
  const std::string search_path = environment_value("PATH");
  const size_t colon = search_path.find(':');
  const std::string_view command = argv[1] != nullptr ? argv[1] : "";
  if (command != "send-pack" && command != "fetch-pack") {
    // A credential helper, for example.
    const std::string rest = search_path.substr(colon + 1);
    check(setenv("PATH", rest.c_str(), 1), "set PATH");
    exec_program(find_program("git", rest).value_or("git").c_str(), argv, environ);
  }
  const Fd proxy = try_connect_in(
      open_file(kCurrentDirectory, search_path.substr(0, colon), O_PATH), kStandInSocket);
  if (!proxy) fail_errno("reach the git proxy");
  std::thread([socket = proxy.get()] {
    try {
      protocol::read_pieces(STDIN_FILENO, [&](auto piece) { write_all(socket, piece, "a reply"); });
    } catch (const Error&) {
      _exit(1);
    }
    shutdown(socket, SHUT_WR);
  }).detach();
  protocol::read_pieces(proxy, [](auto piece) { write_all(STDOUT_FILENO, piece, "a request"); });
  _exit(0);
}

}  // namespace cordon::gitproxy
