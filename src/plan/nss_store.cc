#include "plan/nss_store.h"

#include <array>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

// The layout is described in https://www.sqlite.org/fileformat2.html. Page 1 has the schema, page 2
// is the table's root, and all further pages are its leaves. A row's id follows from its page, so
// the root can be written without reading the leaves.
namespace cordon::plan {
namespace {

constexpr size_t kSqlitePageSize = 8192;
constexpr size_t kSqliteHeaderSize = 100;
constexpr size_t kMaxRowSize = kSqlitePageSize - 35;  // a longer one would need overflow pages
constexpr size_t kRootPage = 2;
constexpr size_t kFirstLeaf = 3;
constexpr size_t kRowIdsPerPage = 1024;

// The PKCS #11 attributes that have a value here. A column is named after its attribute's number.
enum NssAttribute : uint32_t {
  kObjectClass = 0x0,
  kIsOnToken = 0x1,
  kIsPrivate = 0x2,
  kObjectLabel = 0x3,
  kObjectValue = 0x11,
  kCertificateType = 0x80,
  kIssuerName = 0x81,
  kSerialNumber = 0x82,
  kSubjectName = 0x101,
  kKeyId = 0x102,
  kIsModifiable = 0x170,
  kTrustForServers = 0xce536358,
  kTrustForClients = 0xce536359,
  kTrustForCode = 0xce53635a,
  kTrustForEmail = 0xce53635b,
  kIsStepUpApproved = 0xce536360,
  kCertificateSha1 = 0xce5363b4,
};
using NssObject = std::map<uint32_t, std::string>;

// A query fails if one of its columns is missing, so all that NSS asks of a certificate or its
// trust are there.
std::vector<uint32_t> nss_columns() {
  constexpr auto kRanges = std::to_array<std::pair<uint32_t, uint32_t>>({{0x0, 0x3},
                                                                         {0x10, 0x12},
                                                                         {0x80, 0x8c},
                                                                         {0x90, 0x90},
                                                                         {0x100, 0x102},
                                                                         {0x170, 0x170},
                                                                         {0x62c, 0x635},
                                                                         {0xce534351, 0xce534358},
                                                                         {0xce534364, 0xce534369},
                                                                         {0xce534372, 0xce534374},
                                                                         {0xce536351, 0xce536360},
                                                                         {0xce5363b4, 0xce5363b5}});
  std::vector<uint32_t> columns;
  for (const auto& [first, last] : kRanges) {
    for (uint32_t attribute = first; attribute <= last; ++attribute) columns.push_back(attribute);
  }
  return columns;
}

std::array<NssObject, 2> nss_objects_of(const Certificate& certificate) {
  const auto number = [](uint32_t value) { return as_big_endian(value, 4); };
  const std::string yes(1, 1);
  const std::string no(1, 0);
  const std::string hash = Digest(kSha1Bytes).add(certificate.whole).finish();
  NssObject value = {{kIsOnToken, yes},
                     {kIsPrivate, no},
                     {kIsModifiable, no},
                     {kObjectLabel, "Cordon " + sha256_hex(certificate.subject).substr(0, 8)},
                     {kIssuerName, certificate.issuer},
                     {kSerialNumber, certificate.serial}};
  NssObject trust = value;
  value.insert({{kObjectClass, number(1)},      // CKO_CERTIFICATE
                {kCertificateType, number(0)},  // CKC_X_509
                {kObjectValue, certificate.whole},
                {kSubjectName, certificate.subject},
                {kKeyId, hash}});
  const std::string must_verify = number(0xce534353);    // CKT_NSS_MUST_VERIFY_TRUST
  trust.insert({{kObjectClass, number(0xce534353)},      // CKO_NSS_TRUST
                {kTrustForServers, number(0xce534352)},  // CKT_NSS_TRUSTED_DELEGATOR
                {kTrustForClients, must_verify},
                {kTrustForCode, must_verify},
                {kTrustForEmail, must_verify},
                {kIsStepUpApproved, no},
                {kCertificateSha1, hash}});
  return {std::move(value), std::move(trust)};
}

std::string sqlite_varint(uint64_t number) {
  std::string bytes(1, static_cast<char>(number & 0x7f));
  while ((number >>= 7) != 0) bytes.insert(bytes.begin(), static_cast<char>(number | 0x80));
  return bytes;
}

class SqliteRow {
 public:
  SqliteRow& null() { return add(0, ""); }
  SqliteRow& integer(uint32_t value) { return add(4, as_big_endian(value, 4)); }
  SqliteRow& blob(std::string_view value) { return add(2 * value.size() + 12, value); }
  SqliteRow& text(std::string_view value) { return add(2 * value.size() + 13, value); }

  // The header's size counts its own byte, as no row here has 127 bytes of types.
  [[nodiscard]] std::string cell(uint64_t id) const {
    const std::string record = sqlite_varint(types_.size() + 1) + types_ + values_;
    if (record.size() > kMaxRowSize) fail("a CA's certificate is too big for Chromium's store");
    return sqlite_varint(record.size()) + sqlite_varint(id) + record;
  }

 private:
  SqliteRow& add(uint64_t type, std::string_view value) {
    types_ += sqlite_varint(type);
    values_ += value;
    return *this;
  }

  std::string types_;
  std::string values_;
};

class SqlitePage {
 public:
  // A leaf, unless it has a `last_child`.
  explicit SqlitePage(std::string file_header = "", size_t last_child = 0)
      : file_header_(std::move(file_header)), last_child_(last_child) {}

  [[nodiscard]] size_t count() const { return offsets_.size() / 2; }

  // Returns false if the page has no room.
  bool add(const std::string& cell) {
    if (start().size() + 2 + cell.size() + cells_.size() > kSqlitePageSize) return false;
    cells_.insert(0, cell);
    offsets_ += as_big_endian(kSqlitePageSize - cells_.size(), 2);
    return true;
  }

  [[nodiscard]] std::string bytes() const {
    std::string page = start();
    page.resize(kSqlitePageSize - cells_.size());
    return page + cells_;
  }

 private:
  [[nodiscard]] std::string start() const {
    return file_header_ + (last_child_ == 0 ? '\x0d' : '\x05') + as_big_endian(0, 2) +
           as_big_endian(count(), 2) + as_big_endian(kSqlitePageSize - cells_.size(), 2) + '\0' +
           (last_child_ == 0 ? "" : as_big_endian(last_child_, 4)) + offsets_;
  }

  std::string file_header_;
  size_t last_child_;
  std::string offsets_;
  std::string cells_;
};

std::string nss_leaves(std::span<const Certificate> certificates, size_t page_number) {
  const std::vector<uint32_t> columns = nss_columns();
  std::string pages;
  SqlitePage page;
  const auto add = [&](const NssObject& object) {
    const size_t id = page_number * kRowIdsPerPage + page.count();
    SqliteRow row;
    row.integer(id);
    for (const uint32_t attribute : columns) {
      const auto found = object.find(attribute);
      found == object.end() ? row.null() : row.blob(found->second);
    }
    return page.add(row.cell(id));
  };
  for (const Certificate& certificate : certificates) {
    for (const NssObject& object : nss_objects_of(certificate)) {
      for (; !add(object); ++page_number) pages += std::exchange(page, SqlitePage()).bytes();
    }
  }
  return page.count() == 0 ? pages : pages + page.bytes();
}

std::string nss_schema_page(size_t page_count) {
  std::string header = std::string("SQLite format 3") + '\0' + as_big_endian(kSqlitePageSize, 2);
  header += as_big_endian(0x0101'0040'2020, 6);  // versions, reserved bytes, payload fractions
  header += as_big_endian(1, 4) + as_big_endian(page_count, 4) + as_big_endian(0, 8);
  header += as_big_endian(1, 4) + as_big_endian(4, 4);  // the schema's cookie and format
  header += as_big_endian(0, 8) + as_big_endian(1, 4);  // the text is UTF-8
  header.resize(kSqliteHeaderSize);
  std::string statement = "CREATE TABLE nssPublic (id";
  for (const uint32_t attribute : nss_columns()) statement += fmt::format(", a{:x}", attribute);
  SqliteRow table;
  table.text("table").text("nssPublic").text("nssPublic").integer(kRootPage).text(statement + ")");
  SqlitePage page(header);
  page.add(table.cell(1));
  return page.bytes();
}

}  // namespace

std::string nss_store_end(std::span<const Certificate> certificates) {
  return nss_leaves(certificates, kFirstLeaf + 1);
}

// Without an end, the table is one leaf, which is its root. With one, the leaf of the sandbox's CA
// must be there, so without that CA it holds a row of nulls.
std::string nss_store_start(std::span<const Certificate> certificates, size_t end_size) {
  std::string leaf = nss_leaves(certificates.first(certificates.empty() ? 0 : 1), kFirstLeaf);
  if (leaf.empty()) {
    SqlitePage filler;
    filler.add(SqliteRow().integer(1).cell(kFirstLeaf * kRowIdsPerPage));
    leaf = filler.bytes();
  }
  if (end_size == 0) return nss_schema_page(kRootPage) + leaf;
  const size_t last_page = kFirstLeaf + end_size / kSqlitePageSize;
  SqlitePage root("", last_page);
  for (size_t page = kFirstLeaf; page < last_page; ++page) {
    if (!root.add(as_big_endian(page, 4) + sqlite_varint((page + 1) * kRowIdsPerPage - 1)))
      fail("your own CAs are too many for Chromium's store");
  }
  return nss_schema_page(last_page) + root.bytes() + leaf;
}

std::string nss_module_list(std::string_view directory) {
  return fmt::format(
      "library=\n"
      "name=NSS Internal PKCS #11 Module\n"
      "NSS=Flags=internal,critical trustOrder=75 cipherOrder=100 "
      "slotParams=(1={{slotFlags=[ECC,RSA,"
      "DSA,DH,RC2,RC4,DES,RANDOM,SHA1,MD5,MD2,SSL,TLS,AES,Camellia,SEED,SHA256,SHA512] askpw=any "
      "timeout=30}})\n\n"
      "library=libsoftokn3.so\n"
      "name=Cordon\n"
      "parameters=configdir='sql:{}' dbTokenDescription='Cordon' "
      "flags=readOnly,noKeyDB,noModDB\n\n",
      directory);
}

}  // namespace cordon::plan
