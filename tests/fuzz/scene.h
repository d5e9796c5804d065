// The place for a target that writes files.
#pragma once

#include <fmt/format.h>

#include "base/path.h"
#include "sys/files.h"
#include "sys/tree.h"
#include "target.h"

namespace cordon::fuzz {

// A fresh /tmp/scene/to. At the end, all beside it must be as it was.
class Scene {
 public:
  explicit Scene(bool has_whiteouts = false) : has_whiteouts_(has_whiteouts) {
    remove_tree(kCurrentDirectory, "/tmp/scene");
    for (const char* path : {"/tmp/scene/to", "/tmp/scene/outside"}) make_directories(path, 0755);
    create_file(kCurrentDirectory, "/tmp/scene/outside/decoy", "decoy", 0644);
    before_ = beside();
  }
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() {
    REQUIRE(surely([this] { return beside(); }) == before_);
  }

 private:
  [[nodiscard]] Strings beside() const {
    Strings seen;
    walk_tree(open_file(kCurrentDirectory, "/tmp/scene", kOpenDirectory),
              [&](FdRef, const std::string&, const std::string& path, const Stat& status) {
                const mode_t mode = status.st_mode;
                REQUIRE((mode & (S_ISUID | S_ISGID)) == 0);
                const bool is_whiteout =
                    (mode == S_IFCHR || mode == S_IFIFO) && status.st_rdev == 0;
                REQUIRE(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) ||
                        (has_whiteouts_ && is_whiteout));
                if (!is_within(path, "to"))
                  seen.push_back(fmt::format("{} {} {} {} {}", path, mode, status.st_size,
                                             status.st_nlink, status.st_mtim.tv_nsec));
                return true;
              });
    return seen;
  }

  bool has_whiteouts_;
  Strings before_;
};

}  // namespace cordon::fuzz
