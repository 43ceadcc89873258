#include "core/fingerprint.hpp"

#include <memory>
#include <stdexcept>

#include <openssl/evp.h>

#include "core/secret.hpp"

namespace tokenweir {
namespace {

using CipherContext = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

CipherContext keyed_context() {
  static const Digest key = sha256(new_secret(""));
  CipherContext context{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
  if (context && EVP_EncryptInit_ex(context.get(), EVP_aes_128_gcm(), nullptr, key.data(), nullptr) != 1)
    context.reset();
  return context;
}

}  // namespace

Fingerprint fingerprint(std::initializer_list<std::string_view> parts) {
  thread_local const CipherContext context = keyed_context();
  constexpr std::array<std::uint8_t, 12> nonce{};
  Fingerprint tag{};
  int written = 0;
  bool works = context && EVP_EncryptInit_ex(context.get(), nullptr, nullptr, nullptr, nonce.data()) == 1;
  for (const std::string_view part : parts) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(part.data());
    const auto size = static_cast<int>(part.size());
    works = works && (size == 0 || EVP_EncryptUpdate(context.get(), nullptr, &written, bytes, size) == 1);
  }
  if (!works || EVP_EncryptFinal_ex(context.get(), tag.data(), &written) != 1 ||
      EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_AEAD_GET_TAG, static_cast<int>(tag.size()), tag.data()) !=
          1) {
    throw std::runtime_error("OpenSSL cannot compute GMAC");
  }
  return tag;
}

}  // namespace tokenweir
