// What is taken back when a device's capacity falls, though nobody asks for memory. A report takes credit
// back too, so these tests ask for none while a program has some.
#include "tests/support/bytes.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// On a GPU of 4 GiB, whose driver grants anything: a refusal can only be ours.
class StaleCredit : public Lab {
 protected:
  StaleCredit() {
    use_fake_opencl();
    use_fake_nvml();
    start_daemon({"--headroom", "0", "--context-idle", "0", "--device", "0"});
  }

  // Returns how a refusal should name the stranger.
  std::string fill_the_card() {
    const std::string pid = std::to_string(stranger_.pid());
    write("use", pid + " 4000");
    return "sleep (pid " + pid + ")";
  }
  // Allocates and frees, which takes no request while the credit lasts, until the daemon has read the
  // driver's figures and the allocation fails. Returns the last answer.
  static std::string first_failure(Child& program, const std::string& allocate, const std::string& free) {
    std::string answer;
    (void)eventually([&] {
      answer = program.ask(allocate);
      if (answer == "ok") program.ask(free);
      return answer != "ok";
    });
    return answer;
  }

 private:
  Child stranger_ = start({"sleep", "600"});
};

TEST_F(StaleCredit, IsTakenFromAGovernedProgramWhenAStrangerFillsTheCardAndTheRefusalNamesTheStranger) {
  Child program = guest({});
  ASSERT_EQ(program.ask("buffer 512M"), "ok");
  program.ask("release");
  const std::string stranger = fill_the_card();
  EXPECT_EQ(first_failure(program, "buffer 512M", "release"), "-4");
  EXPECT_THAT(program.finish(), ends(0, stranger));
}

TEST_F(StaleCredit, IsTakenFromALibraryClientWhichStillGetsWhatFitsAndAllOfItOnceTheStrangerHasGone) {
  Child program = holder();
  ASSERT_EQ(program.ask("declare 512M"), "ok");
  program.ask("drop");
  const std::string stranger = fill_the_card();
  ASSERT_THAT(first_failure(program, "declare 512M", "drop"), StartsWith("refused"));
  EXPECT_THAT(program.ask("why"), HasSubstr(stranger));
  EXPECT_EQ(program.ask("declare 96M"), "ok");
  write("use", "");
  EXPECT_EQ(program.ask("declare 512M 600000"), "ok");
}

TEST_F(StaleCredit, IsTakenBackWhenTheDeviceIsLost) {
  Child program = holder();
  ASSERT_EQ(program.ask("declare 512M 0 0"), "ok");
  program.ask("drop");
  write("trouble", "nvml-lost");
  EXPECT_THAT(first_failure(program, "declare 512M 0 0", "drop"), HasSubstr("out of service"));
}

using LoweredBudget = Lab;

TEST_F(LoweredBudget, SpillsIdleBuffersIfThatIsEnoughAndNoMoreThanItTakes) {
  const auto config = [](const std::string& budget) { return "spill = '1G'\nbudget = '" + budget + "'"; };
  start_configured(config("100M"));
  const std::string contents = noise(20 * mib);
  for (const char* name : {"older", "newer"}) {
    must({"alloc", "20M", "--name", name, "--spillable"});
    must({"put", name, write("contents", contents)});
  }
  Child program = holder();
  ASSERT_EQ(program.ask("declare 50M"), "ok");

  reload(config("40M"));
  EXPECT_EQ(device().spilled_bytes(), 0);
  reload(config("100M"));
  reload(config("80M"));
  ASSERT_TRUE(comes_to_hold(70 * mib, 0)) << format_bytes(used()) << " are in use";
  EXPECT_EQ(device().spilled_bytes(), 20 * mib);
  EXPECT_TRUE(cli({"get", "older", "-"}).out == contents);
}

}  // namespace
}  // namespace gb::test
