// Serves one FUSE connection from a directory. Each change is in the host's files before its reply
// is sent, so none is lost with the VM. Requests may be hostile: no symlink is followed, and no
// special file is opened.
#pragma once

#include <unordered_map>

#include "backend/vm/files/entries.h"
#include "backend/vm/files/replays.h"

namespace cordon::backend::vm {

class Server {
 public:
  Server(Fd root, Caching caching) : caching_(caching), nodes_(std::move(root), caching) {}

  // Both return the messages for the kernel. `bytes` is one whole request.
  std::string handle(std::string_view bytes);
  std::string revalidate();

 private:
  struct Handle {
    Fd file;
    uint64_t node = 0;
  };

  // These return the body of the reply, or throw its errno.
  std::string dispatch(Request& request);
  std::string look_up(Request& request);
  std::string get_attributes(Node& node);
  std::string set_attributes(Request& request);
  std::string make_entry(Request& request);
  std::string link(Request& request);
  void remove(Request& request, int flags);
  void rename(Request& request, uint64_t new_parent, unsigned flags);
  std::string open(Request& request);
  std::string create(Request& request, bool has_name);
  std::string read(Request& request);
  std::string write(Request& request);
  std::string change_file(Request& request);
  void sync(Request& request);
  std::string get_extended(Request& request, bool is_list);
  void change_extended(Request& request, bool removes);
  std::string control(Request& request);
  void drop(Request& request);

  Status settle_new(FdRef directory, FdRef file, const fuse_in_header& caller);
  std::string add_handle(Node& node, Fd file);
  Handle& handle_at(uint64_t number);

  Caching caching_;
  Nodes nodes_;
  Entries entries_{nodes_, caching_};
  Replays replays_{nodes_, entries_};
  std::unordered_map<uint64_t, Handle> handles_;
  uint64_t next_handle_ = 1;
};

}  // namespace cordon::backend::vm
