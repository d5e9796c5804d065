// Stored records: a header with the record's version, and then its fields as base/codec.h encodes
// them. A record without a header has version 1, as in format 1 of the state directory.
//
// Each record is a struct with a `kVersion`, made of types that no message shares. To give one a
// field, at any depth, declare the field as AddedIn<NEW_VERSION, Type>, raise `kVersion`, and raise
// kStateFormat, so that earlier releases refuse the state directory as a whole.
#pragma once

#include <string>
#include <string_view>

#include "base/codec.h"

namespace cordon {
inline namespace base {

// No headerless record starts with these bytes, because 0xffffffff is not a valid count, id or
// enum.
inline constexpr std::string_view kRecordMagic = "\xff\xff\xff\xffREC";

// Thrown for a record from a newer release. Unlike a malformed record it is intact, and must not be
// dropped or replaced.
class NewerRecord : public Error {
 public:
  using Error::Error;
};

template <typename Stored>
std::string record_header() {
  return std::string(kRecordMagic) + static_cast<char>(Stored::kVersion);
}

// Reads the header, and returns a decoder for the rest. Throws NewerRecord.
template <typename Stored>
Decoder record_decoder(std::string_view bytes, std::string_view subject) {
  if (!bytes.starts_with(kRecordMagic)) return {bytes, subject, 1};
  Decoder header(bytes.substr(kRecordMagic.size()), subject);
  const auto version = header.take<uint8_t>();
  if (version == 0) header.reject();
  if (version > Stored::kVersion) {
    throw NewerRecord(
        fmt::format("{} has version {}, and this Cordon reads only up to {}; upgrade Cordon",
                    subject, version, Stored::kVersion));
  }
  return {bytes.substr(kRecordMagic.size() + 1), subject, version};
}

template <typename Stored>
std::string encode_record(const Stored& record) {
  std::string bytes = record_header<Stored>();
  encode(bytes, record);
  return bytes;
}

template <typename Stored>
Stored decode_record(std::string_view bytes, std::string_view subject) {
  Decoder decoder = record_decoder<Stored>(bytes, subject);
  auto record = decoder.take<Stored>();
  decoder.expect_end();
  return record;
}

}  // namespace base
}  // namespace cordon
