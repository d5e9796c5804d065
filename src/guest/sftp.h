// An SFTP server on standard input and output, so that an image needs none of its own. It runs as
// a command, so it has exactly a command's access.
#pragma once

namespace cordon::guest {

int serve_sftp();

}  // namespace cordon::guest
