// The stored form of an InstanceRecord.
#pragma once

#include <string>
#include <string_view>

#include "serve/instance_record.h"

namespace cordon::serve {

std::string encode_instance_record(const InstanceRecord& record);
InstanceRecord decode_instance_record(std::string_view bytes);

}  // namespace cordon::serve
