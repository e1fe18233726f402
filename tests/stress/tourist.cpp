// A program whose errands, between them, make every kind of request. Each errand leaves nothing held,
// whether it succeeds or not, and checks the answers that it gets. They expect somebody else to hold a part
// of the budget, and at least 16 MiB to be available.
#include <gpubudget/gpubudget.hpp>

#include "client/session/session.hpp"
#include "tests/programs/script.hpp"

namespace gb::test {
namespace {

using gpubudget::Buffer;
using gpubudget::Client;
using gpubudget::Request;

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::logic_error("wrong answer: " + otherwise);
}

void require_refusal(const gpubudget::Result<gpubudget::Claim>& result, gpubudget_reason reason) {
  require(!result, "it was granted");
  require(result.refusal().reason == reason, result.refusal().message);
}

void require_contents(const Buffer& buffer, const std::string& expected) {
  std::string contents(expected.size(), '?');
  buffer.read(0, contents.data(), contents.size());
  require(contents == expected, "a buffer has other contents");
}

Request on_first(const Client& client, Bytes size) {
  return Request(size).on(client.devices().at(0).index);
}

void spend(const Client& client) {
  const gpubudget::Claim floor = client.reserve(4 * mib).value();
  const gpubudget::Claim asked = client.declare(on_first(client, 2 * mib)).value();
  const gpubudget::Claim from_credit = client.declare(on_first(client, 2 * mib)).value();
  require_refusal(client.declare(gib), GPUBUDGET_REASON_NEVER_FITS);
}

void wait(const Client& client) {
  const Bytes too_much = client.available() + 2 * mib;
  require(!client.declare(Request(too_much).wait(std::chrono::milliseconds(1))), "it was granted");
  const gpubudget::Cancel cancel;
  cancel.trigger();
  require_refusal(client.reserve(Request(too_much).wait(gpubudget::forever, &cancel)),
                  GPUBUDGET_REASON_CANCELLED);
}

void transfer(const Client& client) {
  const Buffer buffer = client.create(4 * mib).value();  // enough for its window to be pinned
  require(buffer.checksum() == 0x1147406a, "a new buffer is not zeros");
  const std::string contents(buffer.size(), 't');
  buffer.write(0, contents.data(), contents.size());
  require_contents(buffer, contents);
}

void share(const Client& client) {
  const Buffer made = client.create(2 * mib, "souvenir").value();
  const gpubudget::Attachment attachment = client.open("souvenir").attach().value();
  require(attachment.fd() >= 0, "an attachment has no descriptor");
  client.free("souvenir");
}

void spill(const Client& client) {
  const Buffer buffer = client.create(2 * mib, "", GPUBUDGET_BUFFER_SPILLABLE).value();
  const std::string contents = "there and back";
  buffer.write(0, contents.data(), contents.size());
  (void)client.declare(client.available() + 2 * mib).value();
  require_contents(buffer, contents);
}

// What `run` and the hooks ask.
void launch() {
  ClientSession launcher("", message::Role::launcher);
  const message::JobOpened job = launcher.call(message::OpenJob{
      .command = "tour", .limit = Size{4 * mib}, .reserve = message::Demand{.size = {4 * mib}}});
  ClientSession hooks("", message::Role::holder, job.token);
  require(!hooks.ask(message::Spend{.demand = {.size = {6 * mib}}}), "a job passed its limit");
  hooks.call(message::Notice{.driver_failed = true});
  require(!launcher.ask(message::Watch{}), "a refusal was not passed on");
  launcher.call(message::Summarize{});
  launcher.call(message::Release{job.id});
}

void observe() {
  ClientSession observer("", message::Role::observer);
  require(!observer.call(message::Report{}).bytes.empty(), "a report is empty");
  observer.call(message::Refusals{});
}

Commands errands(std::optional<Client>& client) {
  const auto errand = [](auto body) {
    return [body](Arguments&) {
      body();
      return "ok";
    };
  };
  const auto with_client = [&](void (*body)(const Client&)) {
    return errand([&client, body] { body(client.value()); });  // NOLINT(bugprone-unchecked-optional-access)
  };
  return {{"connect", errand([&] { client.emplace(); })},
          {"disconnect", errand([&] { client.reset(); })},
          {"visit", errand([] { (void)Client().declare(2 * mib).value(); })},
          {"create", with_client([](const Client& visitor) { (void)visitor.create(2 * mib).value(); })},
          {"spend", with_client(spend)},
          {"wait", with_client(wait)},
          {"transfer", with_client(transfer)},
          {"share", with_client(share)},
          {"spill", with_client(spill)},
          {"launch", errand(launch)},
          {"observe", errand(observe)}};
}

}  // namespace
}  // namespace gb::test

int main() try {
  std::optional<gpubudget::Client> client;
  return gb::test::obey(gb::test::errands(client));
} catch (const std::exception&) {
  return 1;
}
