#include "gateway/decoder.h"

#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include "base/error.h"

namespace cordon::gateway {
namespace {

[[noreturn]] void reject_compressed_data() { fail("its compressed body is malformed"); }

class ZlibDecoder final : public ContentDecoder {
 public:
  ZlibDecoder() = default;
  ~ZlibDecoder() override { inflateEnd(&stream_); }

 private:
  size_t step(std::string_view& input, std::string& out) override {
    if (is_complete_ && input.empty()) return 0;
    if (is_complete_) begin(input[0]);
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = out.size();
    const int result = inflate(&stream_, Z_SYNC_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) reject_compressed_data();
    is_complete_ = result == Z_STREAM_END;
    input.remove_prefix(input.size() - stream_.avail_in);
    return out.size() - stream_.avail_out;
  }

  // A gzip body may have several members. Some servers send "deflate" without zlib's header.
  void begin(char first) {
    const bool has_header = first == '\x1f' || (first & 0x0f) == Z_DEFLATED;
    inflateEnd(&stream_);
    stream_ = {};
    if (inflateInit2(&stream_, has_header ? MAX_WBITS + 32 : -MAX_WBITS) != Z_OK)
      reject_compressed_data();
  }

  z_stream stream_{};
};

class BrotliDecoder final : public ContentDecoder {
 public:
  BrotliDecoder() = default;
  ~BrotliDecoder() override { BrotliDecoderDestroyInstance(state_); }

 private:
  size_t step(std::string_view& input, std::string& out) override {
    if (state_ == nullptr) reject_compressed_data();
    if (is_complete_ && input.empty()) return 0;
    const auto* next_in = reinterpret_cast<const uint8_t*>(input.data());
    auto* next_out = reinterpret_cast<uint8_t*>(out.data());
    size_t left = input.size();
    size_t room = out.size();
    const BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state_, &left, &next_in, &room, &next_out, nullptr);
    is_complete_ = result == BROTLI_DECODER_RESULT_SUCCESS;
    if (result == BROTLI_DECODER_RESULT_ERROR || (is_complete_ && left > 0))
      reject_compressed_data();
    input.remove_prefix(input.size() - left);
    return out.size() - room;
  }

  BrotliDecoderState* state_ = BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
};

class ZstdDecoder final : public ContentDecoder {
 public:
  // RFC 9659 limits the window to 8 MiB.
  ZstdDecoder() {
    if (context_ == nullptr) reject_compressed_data();
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, 23);
  }
  ~ZstdDecoder() override { ZSTD_freeDCtx(context_); }

 private:
  size_t step(std::string_view& input, std::string& out) override {
    if (is_complete_ && input.empty()) return 0;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(context_, &to, &from);
    if (ZSTD_isError(result) != 0) reject_compressed_data();
    is_complete_ = result == 0;
    input.remove_prefix(from.pos);
    return to.pos;
  }

  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

}  // namespace

std::unique_ptr<ContentDecoder> ContentDecoder::make(std::string_view encoding) {
  if (encoding == "gzip" || encoding == "x-gzip" || encoding == "deflate")
    return std::make_unique<ZlibDecoder>();
  if (encoding == "br") return std::make_unique<BrotliDecoder>();
  if (encoding == "zstd") return std::make_unique<ZstdDecoder>();
  return nullptr;
}

std::string ContentDecoder::decode(std::string_view& input) {
  std::string out(kMaxPiece, '\0');
  for (;;) {
    const size_t before = input.size();
    const size_t count = step(input, out);
    if (count > 0 || input.empty() || input.size() == before) return out.substr(0, count);
  }
}

}  // namespace cordon::gateway
