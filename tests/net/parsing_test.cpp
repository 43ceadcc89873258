#include <string>

#include <gmock/gmock.h>

#include "net/parser.hpp"
#include "net/query.hpp"

namespace tokenweir::net {
namespace {

using testing::ElementsAre;
using testing::Pair;

// What the parser makes of `bytes` when they come `piece` at a time: "METHOD target[body]" for each request.
std::string transcript(std::string_view bytes, std::size_t piece) {
  RequestHead head;
  Parser parser{head};
  std::string seen;
  for (; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size()))) {
    const std::string read{bytes.substr(0, piece)};
    parser.feed(read);
    for (auto step = parser.next(); step.event != Parser::Event::need_more; step = parser.next()) {
      if (step.event == Parser::Event::malformed) return seen + "malformed";
      if (step.event == Parser::Event::head_too_large) return seen + "too large";
      if (step.event == Parser::Event::head) seen += head.method + " " + head.target + "[";
      if (step.event == Parser::Event::body) seen += step.text;
      if (step.event == Parser::Event::end) seen += head.headers.find("late") ? "trailer]" : "]";
    }
    parser.keep_rest();
  }
  return seen;
}

TEST(Parser, ReadsTheSameRequestsHoweverTheyAreSplit) {
  constexpr std::string_view bytes =
      "POST /a HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello"
      "GET /b?c HTTP/1.1\r\nHost: x\r\n\r\n"
      "POST /d HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n6;x=y\r\n there\r\n0\r\nLate: "
      "1\r\n\r\n";
  for (std::size_t piece = 1; piece <= bytes.size(); ++piece) {
    EXPECT_EQ(transcript(bytes, piece), "POST /a[hello]GET /b?c[]POST /d[hi there]") << piece;
  }
}

TEST(Parser, RefusesALengthThatCouldBeReadTwoWays) {
  for (const std::string framing : {
           "Content-Length: 3\r\nTransfer-Encoding: chunked",
           "Transfer-Encoding: chunked\r\nContent-Length: 3",
           "Content-Length: 3\r\nTransfer-Encoding: identity",
           "Content-Length: 3\r\nContent-Length: 4",
           "Content-Length: -3",
           "Content-Length: 99999999999999999999999",
           "Transfer-Encoding: gzip",
           "Transfer-Encoding: gzip, chunked",
           "Transfer-Encoding : chunked",
       }) {
    EXPECT_EQ(transcript("POST / HTTP/1.1\r\n" + framing + "\r\n\r\n0\r\n\r\n", 4096), "malformed")
        << framing;
  }
}

TEST(Parser, BoundsHeadersHoweverTheyArrive) {
  std::string many = "GET / HTTP/1.1\r\n";
  while (many.size() < 4 * Parser::max_head) many += "a: 34567890123\r\n";
  const std::string one = "GET / HTTP/1.1\r\na: " + std::string(4 * Parser::max_head, 'b');
  for (const std::size_t piece : {16, 1000, 65536}) {
    EXPECT_EQ(transcript(many, piece), "too large") << piece;
    EXPECT_EQ(transcript(one, piece * 8), "too large") << piece;
  }
}

TEST(Parser, BoundsAChunksHeader) {
  const std::string bytes =
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + std::string(4 * Parser::max_head, 'x');
  EXPECT_EQ(transcript(bytes, 4096), "POST /[malformed");
}

TEST(Headers, AValueCannotStartAnotherField) {
  std::string out;
  append_header(out, "x-user", "a\r\nset-cookie: b");
  EXPECT_EQ(out, "x-user: a  set-cookie: b\r\n");
}

TEST(Query, IsDecodedInOrder) {
  EXPECT_THAT(parse_query("tenant=a%26b+c&&user=&day").value(),
              ElementsAre(Pair("tenant", "a&b c"), Pair("user", ""), Pair("day", "")));
  EXPECT_FALSE(parse_query("tenant=%zz"));
  EXPECT_EQ(percent_decoded("org%2Fa+b"), "org/a+b");
}

}  // namespace
}  // namespace tokenweir::net
