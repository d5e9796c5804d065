// Turns HTTP/2's fields into the head that the rules check, and back.
#pragma once

#include <vector>

#include "gateway/http_message.h"

namespace cordon::gateway {

// :authority becomes Host. A body of unknown length shows as Transfer-Encoding. Throws BadMessage.
Head request_from_fields(std::vector<Field> fields, bool has_body);
Head reply_from_fields(std::vector<Field> fields);

// Leaves out the fields that HTTP/2 forbids.
std::vector<Field> fields_of(const Head& head);

}  // namespace cordon::gateway
