// An upload's two wrappings, taken off as its pieces come.
#pragma once

#include <functional>
#include <string>

namespace cordon {

// Empty at the end.
using PieceSource = std::function<std::string()>;

// Throws 400 for bad data, and 413 once it has given more than `limit` bytes.
PieceSource gunzip(PieceSource packed, uint64_t limit);

// multipart/form-data. Throws 400 if it is malformed or cut short.
class Form {
 public:
  Form(std::string_view content_type, PieceSource source);

  // Goes on to the next field named "file", and gives its file name. False after the last.
  bool next_file(std::string& name);
  // Empty at that field's end.
  std::string read();

 private:
  void fill();

  PieceSource source_;
  std::string boundary_;
  std::string unread_ = "\r\n";
};

}  // namespace cordon
