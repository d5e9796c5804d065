// Streaming decoders for uploads: gzip and multipart/form-data.
#pragma once

#include <functional>
#include <string>

namespace cordon::serve {

// Returns the next piece, or an empty string at EOF.
using PieceSource = std::function<std::string()>;

// The returned source throws 400 for bad data, and 413 once its output exceeds `limit` bytes.
PieceSource gunzip(PieceSource packed, uint64_t limit);

// multipart/form-data. Throws 400 if it is malformed or cut short.
class Form {
 public:
  Form(std::string_view content_type, PieceSource source);

  // Advances to the next field named "file", and sets `name` to its file name. Returns false after
  // the last.
  bool next_file(std::string& name);
  // Returns the next piece of the current field, or an empty string at its end.
  std::string read();

 private:
  void fill();

  PieceSource source_;
  std::string boundary_;
  std::string unread_ = "\r\n";
};

}  // namespace cordon::serve
