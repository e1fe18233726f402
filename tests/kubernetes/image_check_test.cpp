// Which containers the OCI hook lets start.
#include "client/kubernetes/image_check.hpp"

#include <dlfcn.h>
#include <sys/stat.h>

#include "proto/system/environment.hpp"
#include "tests/support/lab.hpp"
#include "tests/unit/throws.hpp"

namespace gb::test {
namespace {

class KubernetesImage : public Lab {
 protected:
  void SetUp() override {
    for (const char* name :
         {"lib64/libdl.so.2", "lib64/libpthread.so.0", "etc/gpubudget-job",
          "opt/kubernetes/gpubudget/before-libasan.so", "opt/kubernetes/gpubudget/libgpubudget-hooks.so"})
      write(name, "");
    write("etc/ld.so.preload", "/opt/kubernetes/gpubudget/before-libasan.so\n");
    Dl_info libc{};
    ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc), 0);
    use_libc(libc.dli_fname);
  }

  void use_libc(const std::string& file) const {
    write("lib64/libc.so.6", read_file(file, gib).value_or(""));
  }
  [[nodiscard]] auto checking() const {
    return [this] { kubernetes::check_loads_hooks(path("")); };
  }
};

TEST_F(KubernetesImage, ThisMachinesGlibcPassesAndOneWithoutTheVersionDoesNot) {
  checking()();
  std::string libc = read("lib64/libc.so.6");
  for (std::size_t at = 0; (at = libc.find("GLIBC_2.28")) != std::string::npos;) libc[at + 9] = '7';
  write("lib64/libc.so.6", libc);
  EXPECT_THAT(checking(), throws(Cause::unsupported, "its libc.so.6 is older"));
}

TEST_F(KubernetesImage, TheVersionIsFoundAcrossTwoReads) {
  write("lib64/libc.so.6", std::string(65530, '\0') + "GLIBC_2.28" + '\0');
  checking()();
}

TEST_F(KubernetesImage, TheOldestGlibcThatTheHooksSupportPasses) {
  const std::string sysroot = environment("GPUBUDGET_OLD_GLIBC");
  if (sysroot.empty()) GTEST_SKIP() << "needs glibc 2.28, which tests/run installs";
  use_libc(sysroot + "/lib64/libc.so.6");
  checking()();
}

TEST_F(KubernetesImage, ALibraryThatIsMissingOrIsAPipeIsNamed) {
  std::filesystem::remove(path("lib64/libdl.so.2"));
  EXPECT_THAT(checking(), throws(Cause::unsupported, "it has no libdl.so.2"));
  std::filesystem::remove(path("lib64/libc.so.6"));
  ASSERT_EQ(mkfifo(path("lib64/libc.so.6").c_str(), 0600), 0);
  EXPECT_THAT(checking(), throws(Cause::unsupported, "it has no libc.so.6"));
}

TEST_F(KubernetesImage, AMountThatIsHiddenIsNamed) {
  write("etc/ld.so.preload", "/lib/another.so\n");
  EXPECT_THAT(checking(), throws(Cause::invalid, "hides /etc/ld.so.preload"));
  std::filesystem::remove_all(path("opt"));
  EXPECT_THAT(checking(), throws(Cause::invalid, "hides /opt/kubernetes/gpubudget/before-libasan.so"));
}

}  // namespace
}  // namespace gb::test
