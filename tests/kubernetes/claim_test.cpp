// What the driver reads from the API server, and what it writes there.
#include "client/kubernetes/claim.hpp"

#include <nlohmann/json.hpp>

#include "client/kubernetes/quantity.hpp"
#include "client/kubernetes/resource_slice.hpp"
#include "tests/unit/throws.hpp"

namespace gb::kubernetes {
namespace {

using nlohmann::json;
using test::throws;
using testing::ElementsAre;

TEST(KubernetesQuantity, EverySpellingIsExactAndAFractionOfAByteIsRoundedUp) {
  const std::initializer_list<std::pair<const char*, Bytes>> spellings{
      {"0", 0},
      {"+7", 7},
      {"1Ki", kib},
      {"4Gi", 4 * gib},
      {"1.5Gi", 1536 * mib},
      {".5Mi", 512 * kib},
      {"2.Ti", 2048 * gib},
      {"7Ei", Bytes{7} << 60U},
      {"3k", 3000},
      {"1500M", 1'500'000'000},
      {"4G", 4'000'000'000},
      {"1E", 1'000'000'000'000'000'000},
      {"2e9", 2'000'000'000},
      {"2E+3", 2000},
      {"25e-1", 3},
      {"1001m", 2},
      {"2000000u", 2},
      {"1n", 1},
      {"0.1Ki", 103},
      {"1e-30000", 1},
      {"9223372036854775807", std::numeric_limits<std::int64_t>::max()}};
  for (const auto& [text, bytes] : spellings) EXPECT_EQ(parse_quantity(text), bytes) << text;
}

TEST(KubernetesQuantity, AnythingElseIsRejectedWithTheReason) {
  const auto parsing = [](const char* text) { return [text] { parse_quantity(text); }; };
  for (const char* text :
       {"", "Gi", ".", "4GiB", "4gi", "4K", "4 Gi", " 4", "1.2.3", "1e", "1e+-2", "1e1.5", "++1"})
    EXPECT_THAT(parsing(text), throws(Cause::invalid, "is not a quantity")) << text;
  for (const char* text : {"8Ei", "9223372036854775808", "1e19", "1e30000", "9999999999999999999Ei"})
    EXPECT_THAT(parsing(text), throws(Cause::invalid, "is too large")) << text;
  EXPECT_THAT(parsing("-1Gi"), throws(Cause::invalid, "is negative"));
  EXPECT_THAT(parsing("1.00000000000000000001"), throws(Cause::invalid, "more than 19 digits"));
}

class KubernetesClaim : public testing::Test {
 protected:
  [[nodiscard]] Claim parse() const { return parse_claim(claim.dump(), "u1", "node1"); }
  auto parsing() const {
    return [this] { (void)parse(); };
  }
  json& result() { return claim["status"]["allocation"]["devices"]["results"][0]; }
  void configure(const char* driver, const char* parameters) {
    claim["status"]["allocation"]["devices"]["config"].push_back(
        {{"opaque", {{"driver", driver}, {"parameters", json::parse(parameters)}}}});
  }

  json claim = json::parse(R"({
    "metadata": {"uid": "u1"},
    "status": {
      "reservedFor": [{"resource": "others", "name": "x"}, {"resource": "pods", "name": "trainer"},
                      {"resource": "pods", "name": "later"}],
      "allocation": {"devices": {"results": [
        {"request": "gpu/large", "driver": "gpubudget", "pool": "node1", "device": "gpu-0", "shareID": "s1",
         "consumedCapacity": {"memory": "4Gi"}},
        {"request": "nic", "driver": "another", "pool": "elsewhere", "device": "eth0"}]}}}})");
};

TEST_F(KubernetesClaim, OnlyOurDevicesCountAndAnAlternativeHasItsRequestsName) {
  EXPECT_THAT(parse().shares, ElementsAre(Share{"gpu", "gpu-0", "s1", 4 * gib}));
  EXPECT_EQ(parse().pod, "trainer");
  EXPECT_FALSE(parse().parkable);
}

TEST_F(KubernetesClaim, AdminAccessTakesNoMemory) {
  result()["adminAccess"] = true;
  EXPECT_EQ(parse().shares.at(0).bytes, 0U);
}

TEST_F(KubernetesClaim, TheLastOfOurParametersCounts) {
  configure("gpubudget", R"({"apiVersion": "v1", "kind": "Any", "parkable": true})");
  configure("another", R"({"parkable": false, "speed": 1})");
  EXPECT_TRUE(parse().parkable);
  configure("gpubudget", R"({"parkable": false})");
  EXPECT_FALSE(parse().parkable);
}

TEST_F(KubernetesClaim, BadParametersAreNamedAsText) {
  for (const auto& [parameters, reason] : {std::pair{R"({"\u001b[2J": 1})", R"(no parameter '\x1b[2J')"},
                                           {R"({"parkable": "true"})", "true or false"},
                                           {"[]", "must be a map"}}) {
    claim["status"]["allocation"]["devices"].erase("config");
    configure("gpubudget", parameters);
    EXPECT_THAT(parsing(), throws(Cause::invalid, reason));
  }
}

TEST_F(KubernetesClaim, OneThatWouldGiveNoLimitOrTheWrongOneIsRejected) {
  result()["consumedCapacity"]["memory"] = "0";
  EXPECT_THAT(parsing(), throws(Cause::invalid, "no memory"));
  result().erase("consumedCapacity");
  EXPECT_THAT(parsing(), throws(Cause::unsupported, "DRAConsumableCapacity"));
  result()["pool"] = "node2";
  EXPECT_THAT(parsing(), throws(Cause::invalid, "on node 'node2'"));
  result()["pool"] = 2;
  EXPECT_THAT(parsing(), throws(Cause::invalid, "not a ResourceClaim"));
  claim.erase("status");
  EXPECT_THAT(parsing(), throws(Cause::invalid, "has not been allocated"));
  claim["metadata"]["uid"] = "u2";
  EXPECT_THAT(parsing(), throws(Cause::not_found, "another claim has its name"));
  EXPECT_THAT([] { parse_claim("<html>", "u1", "node1"); }, throws(Cause::invalid, "not a ResourceClaim"));
}

TEST(KubernetesClaimId, ANameCannotLeadOutOfAFolderOrAUrl) {
  check_claim_id({"team-a", "trainer.v2-gpu", "0b6c1e9e-52f4-4c0d-9d55-1f0a7c3e8b21"});
  for (const std::string& bad : std::vector<std::string>{"", "..", "a/b", "a?b", std::string(254, 'a')}) {
    EXPECT_THAT([&] { check_claim_id({bad, "n", "u"}); }, throws(Cause::invalid, "namespace"));
    EXPECT_THAT([&] { check_claim_id({"s", bad, "u"}); }, throws(Cause::invalid, "claim's name"));
    EXPECT_THAT([&] { check_claim_id({"s", "n", bad}); }, throws(Cause::invalid, "UID"));
  }
}

TEST(KubernetesSlice, ItHasTheDevicesThatCanBeAllottedWithAttributesThatFit) {
  const std::vector<DeviceInfo> devices{{.index = 0, .uuid = "a0"},
                                        {.index = 1},
                                        {.index = 2},
                                        {.index = 3, .name = std::string(63, 'x') + "é"}};
  const json listed = json::parse(
      slice_devices(devices, {{{0, 10 * gib, false}, {1, gib, true}, {2, mib, false}, {3, gib, false}}}));
  ASSERT_EQ(listed.size(), 2U);
  EXPECT_EQ(listed[0]["name"], "gpu-a0");
  EXPECT_EQ(listed[0]["capacity"]["memory"]["value"], "10240Mi");
  EXPECT_EQ(listed[1]["name"], "gpu-3");
  EXPECT_EQ(listed[1]["attributes"]["model"]["string"], std::string(63, 'x'));
}

TEST(KubernetesSlice, OnlyRelease134GetsPlaceholdersAndTheyComeFirst) {
  const auto names_on = [](const char* release) {
    const Node node{"node1", "u1", needs_placeholders(json{{"gitVersion", release}}.dump())};
    const json slice = json::parse(resource_slice(node, R"([{"name": "gpu-0"}, {"name": "gpu-1"}])", 1));
    std::vector<std::string> names;
    for (const json& device : slice["spec"]["devices"]) names.push_back(device["name"]);
    return names;
  };
  const std::vector<std::string> padded = names_on("v1.34.3-vendor");
  ASSERT_EQ(padded.size(), 34U);
  EXPECT_THAT(std::vector(padded.begin() + 31, padded.end()),
              ElementsAre("placeholder-31", "gpu-0", "gpu-1"));
  EXPECT_THAT(names_on("v1.35.0"), ElementsAre("gpu-0", "gpu-1"));
}

}  // namespace
}  // namespace gb::kubernetes
