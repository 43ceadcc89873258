// Stands between a call and its client, and copies the answer into a flight. Used on its loop's thread alone.
#pragma once

#include "gateway/call/call_state.hpp"
#include "gateway/reuse/flight.hpp"

namespace tokenweir::reuse {

// It goes on taking the answer when the client has gone.
class Tee final : public net::Exchange {
 public:
  class Owner {
   public:
    // Called once, when the flight has ended and before the client sees the end.
    virtual void on_recorded(Flight::State state, const SharedAnswer& answer) = 0;
    // Whether any other call waits for the answer.
    virtual bool has_company() const = 0;

   protected:
    ~Owner() = default;
  };

  struct Terms {
    Bytes max_answer;
    BufferBudget& budget;
    Form stream_form = Form::stream;
  };

  // Requires a reply that is not over. All that it is given must outlive it.
  Tee(CallState& call, Owner& owner, Flight& flight, const Terms& terms);

  bool has_client() const { return client_ != nullptr; }
  bool is_streaming() const { return status_ != 0; }
  void forget_client() { client_ = nullptr; }
  // Gives the reply its client back, when the flight has got its answer elsewhere. Requires a client.
  void step_aside() { call_.reply.divert(*std::exchange(client_, nullptr)); }

  void abort() override;

 private:
  const net::RequestHead& head() const override { return head_; }
  const IpAddress& peer() const override { return peer_; }
  Bytes bytes_at_hand() const override { return {}; }
  void read_body(std::shared_ptr<net::Handler> /*handler*/) override {}  // It has been read.
  void respond(int status, std::string_view headers, std::string_view body) override;
  void start_stream(int status, std::string_view headers) override;
  void write(std::string_view bytes) override;
  void finish(std::string_view last_bytes) override;
  std::size_t backlog() const override;

  void record(std::string_view bytes);
  Flight::State verdict(bool is_stream) const;
  Answer facts(Form form) const;

  CallState& call_;
  Owner& owner_;
  Flight& flight_;
  const Terms terms_;
  net::Exchange* client_;
  const net::RequestHead head_;
  const IpAddress peer_;
  BufferLease lease_;
  int status_ = 0;
  Bytes size_;
  bool overflowed_ = false;
};

}  // namespace tokenweir::reuse
