#include "gateway/http2_message.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::gateway {
namespace {

// nghttp2 has checked that each occurs at most once.
std::string take_pseudo_header(Head& head, std::string_view name) {
  std::string value = head.value(name);
  head.remove(name);
  return value;
}

}  // namespace

Head request_from_fields(std::vector<Field> fields, bool has_body) {
  if (fields.empty())
    throw BadMessage("its head is larger than 64 KiB, or has more than 1,000 fields", 431);
  Head head{.fields = std::move(fields)};
  head.method = take_pseudo_header(head, ":method");
  head.target = take_pseudo_header(head, ":path");
  const std::string authority = take_pseudo_header(head, ":authority");
  if (head.method != "CONNECT" && take_pseudo_header(head, ":scheme") != "https")
    throw BadMessage("its scheme is not https", 400);
  // Of two that differ, the server might use the one that was not checked.
  if (!authority.empty() && lower_case(head.value("host")) != lower_case(authority))
    head.fields.insert(head.fields.begin(), {"host", authority});
  if (has_body && head.count("content-length") == 0) head.set("Transfer-Encoding", "chunked");
  return head;
}

Head reply_from_fields(std::vector<Field> fields) {
  if (fields.empty())
    throw BadMessage("its head is larger than 64 KiB, or has more than 1,000 fields");
  Head head{.fields = std::move(fields)};
  head.status = parse_number<int>(take_pseudo_header(head, ":status")).value_or(0);
  return head;
}

std::vector<Field> fields_of(const Head& head) {
  std::vector<Field> fields = {{":status", std::to_string(head.status)}};
  if (!head.method.empty()) {
    fields = {{":method", head.method},
              {":scheme", "https"},
              {":authority", head.value("host")},
              {":path", head.target}};
  }
  std::ranges::copy_if(head.fields, std::back_inserter(fields), [&](const Field& field) {
    const std::string name = lower_case(field.name);
    return name != "connection" && name != "transfer-encoding" &&
           (name != "host" || head.method.empty());
  });
  return fields;
}

}  // namespace cordon::gateway
