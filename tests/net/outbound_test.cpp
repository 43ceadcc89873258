// The pure rules of outbound requests: proxies, redirects and content codings.
#include <array>
#include <map>

#include <gmock/gmock.h>

#include "net/compress.hpp"
#include "net/decoder.hpp"
#include "net/download.hpp"
#include "net/proxy.hpp"

namespace tokenweir::net {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Variables = std::map<std::string, std::string>;

ProxyRules rules_of(const Variables& variables) {
  return ProxyRules{
      [&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; }};
}

std::string way_to(std::string_view url, const Variables& variables) {
  const ProxyRules rules = rules_of(variables);
  rules.check();
  const Proxy* proxy = rules.proxy_for(Url::parse(url).value());
  return proxy == nullptr ? "direct" : proxy->url.authority();
}

TEST(ProxyRules, ASchemesOwnVariableComesFirstAndLowerCaseBeforeUpper) {
  EXPECT_EQ(way_to("https://a.test", {}), "direct");
  EXPECT_EQ(way_to("https://a.test", {{"http_proxy", "plain:1"}}), "direct");
  EXPECT_EQ(way_to("http://a.test", {{"HTTP_PROXY", "http://plain:1/"}, {"all_proxy", "all:2"}}), "plain:1");
  EXPECT_EQ(way_to("https://a.test", {{"https_proxy", ""}, {"ALL_PROXY", "[fd00::1]:2"}}), "[fd00::1]:2");
  EXPECT_EQ(way_to("https://a.test", {{"https_proxy", "lower:1"}, {"HTTPS_PROXY", "upper:2"}}), "lower:1");
  EXPECT_EQ(way_to("http://a.test", {{"http_proxy", "p"}, {"https_proxy", "p"}, {"all_proxy", "socks5://s"}}),
            "p");
}

TEST(ProxyRules, LoopbackAndWhatNoProxyListsGoDirect) {
  const Variables variables{
      {"all_proxy", "p"},
      {"NO_PROXY", "a.test, .B.test,*.c.test,,d.test:8443 10.0.0.0/8,fd00::/8,[2001:db8::1]:81,*:82,2.1"}};
  for (const char* url :
       {"http://localhost:1", "http://x.LOCALHOST.", "http://127.8.0.1", "http://[::1]", "http://0.0.0.0",
        "http://a.test", "https://x.y.A.test.", "http://b.test", "http://x.c.test", "https://d.test:8443",
        "http://10.2.3.4", "http://[fd00::9]", "http://[2001:db8::1]:81", "http://z.test:82"}) {
    EXPECT_EQ(way_to(url, variables), "direct") << url;
  }
  for (const char* url : {"http://nota.test", "http://a.test.example", "https://d.test", "http://192.0.2.1",
                          "http://[2001:db8::1]", "http://notlocalhost", "http://test"}) {
    EXPECT_EQ(way_to(url, variables), "p") << url;
  }
  EXPECT_EQ(way_to("https://a.test", {{"all_proxy", "socks5://s"}, {"no_proxy", "b.test,*"}}), "direct");
}

TEST(ProxyRules, CredentialsAreDecodedAndSentAsBasic) {
  const auto authorization = [](const std::string& value) {
    return rules_of({{"all_proxy", value}}).proxy_for(*Url::parse("http://a.test"))->authorization;
  };
  EXPECT_EQ(authorization("http://p:1"), "");
  EXPECT_EQ(authorization("http://me:a%40b@p:1"), "proxy-authorization: Basic bWU6YUBi\r\n");
  EXPECT_EQ(authorization("me:a@b@p:1"), "proxy-authorization: Basic bWU6YUBi\r\n");
  EXPECT_EQ(authorization("me@p:1"), "proxy-authorization: Basic bWU6\r\n");
}

TEST(ProxyRules, AnUnusableValueIsNamedButNotShown) {
  for (const char* value : {"socks5://me:secret@p", "https://me:secret@p", "me:secret", "p/secret", "p:0"}) {
    EXPECT_THAT([&] { rules_of({{"HTTPS_PROXY", value}}).check(); },
                ThrowsMessage<std::runtime_error>(
                    testing::AllOf(HasSubstr("HTTPS_PROXY cannot"), testing::Not(HasSubstr("secret")))))
        << value;
  }
  for (const char* entry : {"10.0.0.0/33", "10.*", "a.test:http", "http://a.test", "."}) {
    EXPECT_THAT([&] { rules_of({{"http_proxy", "p"}, {"no_proxy", entry}}).check(); },
                ThrowsMessage<std::runtime_error>(HasSubstr("no_proxy cannot")))
        << entry;
    EXPECT_EQ(way_to("http://a.test", {{"no_proxy", entry}}), "direct");
  }
}

TEST(Redirect, LeadsOnlyToPlainUrlsAndNeverOutOfTls) {
  constexpr std::string_view from = "https://a.test/x/y/z?old";
  EXPECT_EQ(redirect_target(from, "../w/?q=%2F#part"), "https://a.test/x/w/?q=%2F");
  EXPECT_EQ(redirect_target(from, "/root"), "https://a.test/root");
  EXPECT_EQ(redirect_target(from, "//b.test:8443?q"), "https://b.test:8443/?q");
  EXPECT_EQ(redirect_target("http://a.test", "https://b.test/f"), "https://b.test/f");
  for (const char* location :
       {"http://a.test/", "HTTP://a.test/", "file:///x", "https://me@b.test/", "/a b"}) {
    EXPECT_THROW(redirect_target(from, location), std::runtime_error) << location;
  }
}

std::string decoded(std::string_view coding, std::string_view bytes, std::size_t piece = 7) {
  const auto decoder = Decoder::for_coding(coding);
  std::string text;
  std::array<char, 100> buffer{};
  for (std::size_t start = 0; start < bytes.size(); start += piece) {
    std::string_view input = bytes.substr(start, piece);
    for (bool more = true; more;) {
      const auto plain = decoder->decode(input, buffer);
      if (!plain) return "corrupt";
      text += *plain;
      more = !input.empty() || plain->size() == buffer.size();
    }
  }
  return decoder->is_whole() ? text : "cut short";
}

TEST(Decoder, GivesTheSameTextHoweverItsInputIsSplit) {
  std::string text;
  for (int number = 100; number < 1100; ++number) text += std::to_string(number % 900 + 100) + " ";
  for (const auto& [coding, bytes] :
       Variables{{"GZIP", gzip(text)}, {"x-gzip", gzip(text)}, {"zstd", zstd(text)}}) {
    for (const std::size_t piece : {1, 7, 100'000}) {
      EXPECT_EQ(decoded(coding, bytes, piece), text) << coding;
      EXPECT_EQ(decoded(coding, bytes + bytes, piece), text + text) << coding;
      EXPECT_EQ(decoded(coding, bytes.substr(0, bytes.size() - 1), piece), "cut short") << coding;
      EXPECT_EQ(decoded(coding, bytes + "trailing text", piece), "corrupt") << coding;
    }
  }
}

TEST(Decoder, KnowsNoOtherCoding) {
  for (const char* coding : {"", "identity", "br", "gzip, zstd"}) EXPECT_FALSE(Decoder::for_coding(coding));
}

TEST(Decoder, RefusesZstdThatNeedsMoreThanEightMebibytesOfHistory) {
  EXPECT_EQ(decoded("zstd", zstd_of_spaces(1, 23)), std::string(128 * 1024, ' '));
  EXPECT_EQ(decoded("zstd", zstd_of_spaces(1, 24)), "corrupt");
  std::string early_format = zstd_of_spaces(1, 24).substr(0, 6);
  early_format[0] = '\x27';
  EXPECT_EQ(decoded("zstd", early_format), "corrupt");
}

}  // namespace
}  // namespace tokenweir::net
