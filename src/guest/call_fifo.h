// The FIFO on which programs in the sandbox announce their calls to the guest.
#pragma once

#include <string>

#include "base/error.h"
#include "sys/files.h"

namespace cordon::guest {

struct CallFifo {
  CallFifo(const std::string& path, const char* name) {
    make_directory(kCurrentDirectory, path, S_IRWXU);
    directory = open_file(kCurrentDirectory, path, kOpenDirectory);
    check(mkfifoat(directory.get(), name, S_IRUSR | S_IWUSR), "make a FIFO in {}", path);
    // As a writer too, the guest never reads EOF.
    calls = open_file(directory, name, O_RDWR | O_NONBLOCK);
  }

  Fd directory;  // also has the FIFOs of each call
  Fd calls;
};

}  // namespace cordon::guest
