#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

using FirstSteps = Lab;

TEST_F(FirstSteps, TheGpusAreChosenThoughACpuPlatformComesFirstAndTheChoiceIsShown) {
  use_fake_opencl();
  const auto list = parse<pb::DeviceList>(cli({"devices", "--json"}).out);
  ASSERT_THAT(list.devices(), SizeIs(3));
  EXPECT_TRUE(list.devices(0).chosen() && list.devices(1).chosen() && !list.devices(2).chosen());
  EXPECT_EQ(list.devices(1).pci_address(), "0000:f1:00.0");
  EXPECT_THAT(cli({"devices"}).out, HasSubstr("4.0 GiB; single-buffer limit 1.0 GiB"));
  start_daemon({"--context-idle", "0"});
  EXPECT_THAT(status().devices(),
              AllOf(SizeIs(2), testing::Each(testing::Property(&pb::Snapshot::Device::type, "gpu"))));
  EXPECT_THAT(daemon().errors(), HasSubstr("managing device 1 (Fake GPU, gpu)"));
}

TEST_F(FirstSteps, BuffersGoToTheDeviceWithTheMostRoomOrTheOneThatIsNamed) {
  launch.environment["POCL_DEVICES"] = "pthread pthread";
  const auto list = parse<pb::DeviceList>(cli({"devices", "--json"}).out);
  const std::string last = std::to_string(list.devices_size() - 1);
  start_daemon({"--budget", "100M", "--device", std::to_string(list.devices_size() - 2), "--device", last});
  must({"alloc", "60M", "--name", "a"});
  must({"alloc", "70M", "--name", "b"});
  EXPECT_THAT(cli({"alloc", "40M", "--name", "c", "--device", last}), ends(75, "on device " + last));
  EXPECT_EQ(device(0).used_bytes(), 60 * mib);
  EXPECT_EQ(device(1).used_bytes(), 70 * mib);
}

TEST_F(FirstSteps, OurKernelsAndKernelInfoWorkWhereAWorkGroupMayHaveOnlyOneItem) {
  launch.environment["POCL_MAX_WORK_GROUP_SIZE"] = "1";
  const std::string cpu =
      std::to_string(parse<pb::DeviceList>(cli({"devices", "--json"}).out).devices_size() - 1);
  start_daemon({"--budget", "100M", "--device", cpu});
  must({"alloc", "9", "--name", "a"});
  must({"put", "a", write("in", "123456789")});
  EXPECT_EQ(cli({"sum", "a"}).out, "cbf43926\n");
  const Outcome info = cli({"kernel-info", write("k.cl", "kernel void k(global int* a) { *a = 1; }"),
                            "--items", "7", "--device", cpu});
  EXPECT_THAT(info.out, HasSubstr("global 7, local 1"));
}

TEST_F(FirstSteps, KernelInfoGivesEachKernelAValidLaunchOrTheBuildLog) {
  write("size.h", "#define COUNT 64\n");
  const std::string source = write("k.cl", R"(#include "size.h"
    kernel void plain(global int* a) { a[get_global_id(0)] = 1; }
    kernel __attribute__((reqd_work_group_size(48, 1, 1))) void fixed(global int* a) {
      local int tile[COUNT];
      tile[get_local_id(0)] = *a;
      barrier(CLK_LOCAL_MEM_FENCE);
      *a = tile[a[1]];
    })");
  const auto list = parse<pb::KernelList>(cli({"kernel-info", source, "--items", "1000", "--json"}).out);
  ASSERT_THAT(list.kernels(), SizeIs(2));
  for (const pb::KernelList::Kernel& kernel : list.kernels()) {
    EXPECT_LE(kernel.local_size(), kernel.max_work_group_size());
    EXPECT_EQ(kernel.global_size(), round_up(1000, kernel.local_size()));
    EXPECT_TRUE(kernel.name() == "plain" || (kernel.local_size() == 48 && kernel.local_bytes() >= 256))
        << kernel.DebugString();
  }
  EXPECT_THAT(cli({"kernel-info", write("bad.cl", "kernel void k() { undeclared_thing = 1; }")}),
              ends(1, "undeclared_thing"));
  EXPECT_THAT(cli({"kernel-info", path("missing.cl")}), ends(1, "No such file"));
  EXPECT_THAT(cli({"kernel-info", source, "--items", "-3"}), ends(64, "items"));
}

TEST_F(FirstSteps, DoctorPassesAWorkingMachineAndGivesARemedyForNoDaemon) {
  const Outcome without = cli({"doctor"});
  EXPECT_EQ(without.code, 69);
  EXPECT_THAT(without.out, AllOf(HasSubstr("ok    memory test"), HasSubstr("FAIL  socket"),
                                 HasSubstr("remedy: start the daemon")));
  start_daemon();
  must({"doctor"});
}

TEST_F(FirstSteps, WithNoDriverEachProgramSaysWhatToInstall) {
  use_fake_opencl();
  write("vendors/fake.icd", "libgone.so\n");
  EXPECT_THAT(cli({"devices"}), ends(1, "pocl-opencl-icd"));
  EXPECT_THAT(start({program("gpubudgetd")}).finish(), ends(1, "no OpenCL driver"));
  EXPECT_THAT(cli({"doctor"}).out, AllOf(HasSubstr("libgone.so: cannot open"), HasSubstr("FAIL  devices")));
}

TEST_F(FirstSteps, WithNoDaemonEveryCommandThatNeedsOneExits69AndRunStartsNothing) {
  for (const Words& command : std::vector<Words>{{"status"},
                                                 {"refusals"},
                                                 {"alloc", "2M", "--name", "a"},
                                                 {"free", "a"},
                                                 {"sum", "a"},
                                                 {"release", "1"},
                                                 {"run", "--limit", "1G", "--", "touch", path("ran")}}) {
    EXPECT_THAT(cli(command), ends(69, "no daemon is running on '" + socket() + "'"));
  }
  EXPECT_FALSE(std::filesystem::exists(path("ran")));
  EXPECT_THAT(cli({}), ends(64));
  EXPECT_THAT(cli({"frobnicate"}), ends(64, "frobnicate"));
}

}  // namespace
}  // namespace gb::test
