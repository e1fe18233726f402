// What people type by mistake, and what they hear about it.
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

using Mistakes = Lab;

TEST_F(Mistakes, AnUnknownFlagIsNamedWithTheNearestRealOne) {
  for (const auto& [arguments, message] : std::vector<std::pair<Words, std::string>>{
           {{"run", "--no-such-flag", "x", "--", "true"}, "unknown flag '--no-such-flag'; the nearest is --"},
           {{"run", "--limt", "2G", "--", "true"}, "unknown flag '--limt'; the nearest is --limit"},
           {{"run", "--resrve=2G", "true"}, "unknown flag '--resrve'; the nearest is --reserve"},
           {{"run", "--stand", "--", "true"}, "unknown flag '--stand'; the nearest is --standalone"},
           {{"alloc", "2M", "--nmae", "a"}, "unknown flag '--nmae'; the nearest is --name"},
           {{"status", "-json"}, "the nearest is --json"},
           {{"--sokcet", "x", "status"}, "unknown flag '--sokcet'; the nearest is --socket"},
           {{"run", "--wait", "30s", "--", "true"}, "did not expect '30s' before --"}}) {
    EXPECT_THAT(cli(arguments), ends(64, message));
  }
}

TEST_F(Mistakes, ABareNumberIsBytesAndGetsOneWarningWhereverItIsGiven) {
  start_daemon({"--budget", "100M", "--headroom", "2"});
  EXPECT_THAT(daemon().errors(), HasSubstr("--headroom: a size of 2 means bytes"));
  const auto warns_once = [](const std::string& where) {
    return AllOf(ends(0, "warning: " + where + "a size of 20 means bytes"),
                 testing::Field(&Outcome::err, Not(testing::ContainsRegex("means bytes.*means bytes"))));
  };
  EXPECT_THAT(cli({"run", "--reserve", "20", "--", program("test-holder")}), warns_once("--reserve: "));
  EXPECT_THAT(cli({"run", "--limit", "20", "--", program("gpubudget"), "run", "true"}),
              warns_once("--limit: "));
  EXPECT_THAT(cli({"env", "--limit", "20"}), warns_once("--limit: "));
  EXPECT_THAT(cli({"alloc", "20", "--name", "a"}), warns_once(""));
  EXPECT_EQ(status().buffers(0).size_bytes(), 20);
  EXPECT_EQ(cli({"alloc", "20B", "--name", "b"}).err, "");

  launch.environment["GPUBUDGET_LIMIT"] = "20";
  EXPECT_THAT(cli({"run", "true"}), warns_once("$GPUBUDGET_LIMIT: "));
  Child program = holder();
  EXPECT_THAT(program.ask("declare 2M"), StartsWith("refused"));
  EXPECT_THAT(program.finish(), warns_once("$GPUBUDGET_LIMIT: "));
}

TEST_F(Mistakes, AConfigurationThatIsNestedTooDeeplyIsRefusedAndTheOldOneStays) {
  start_configured("budget = '100M'");
  std::string key = "a";
  for (int part = 1; part < 50'000; ++part) key += ".a";
  EXPECT_THAT(reload(key + " = 1"), HasSubstr("the limit is 16 levels"));
  EXPECT_EQ(device().budget_bytes(), 100 * mib);
  EXPECT_THAT(start({program("gpubudgetd"), "--check-config", "--config", path("config.toml")}).finish(),
              ends(78, "nested too deeply"));
}

}  // namespace
}  // namespace gb::test
