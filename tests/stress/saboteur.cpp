// Preloaded, it counts the fallible calls that gpubudget's own code makes, and fails the one that a test has
// chosen. Calls that drivers and other libraries make go through. Every argument of these functions is an
// integer or a pointer, so one signature of ten words forwards them all.
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <tuple>

#include "tests/stress/sabotage.hpp"

// NOLINTBEGIN(performance-no-int-to-ptr): the arguments come as words
namespace gb::test {
namespace {

using Word = std::intptr_t;
using Function = Word(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

struct Code {
  Word begin = 0;
  Word end = 0;
  [[nodiscard]] bool has(Word address) const { return begin <= address && address < end; }
};

constinit Sabotage* sabotage = nullptr;
constinit Code our_code;
constinit Code standard_library;

int note_object(dl_phdr_info* object, std::size_t /*size*/, void* /*context*/) {
  const std::string_view path = object->dlpi_name[0] != 0 ? object->dlpi_name : program_invocation_name;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const auto begin = static_cast<Word>(object->dlpi_addr + segment.p_vaddr);
    const Code code{begin, begin + static_cast<Word>(segment.p_memsz)};
    if (name.starts_with("gpubudget") || name.starts_with("libgpubudget")) our_code = code;
    if (name.starts_with("libstdc++.so")) standard_library = code;
  }
  return 0;
}

[[gnu::constructor]] void move_in() {
  const char* path = secure_getenv(sabotage_variable);
  const int file = path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) return;
  void* page = mmap(nullptr, sizeof(Sabotage), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  dl_iterate_phdr(note_object, nullptr);
  if (page != MAP_FAILED) sabotage = static_cast<Sabotage*>(page);
}

// One call on its way, and the ways in which it may fail.
struct Call {
  std::string_view name;
  std::atomic<Function*>* next;
  Word caller;
  std::array<Word, 10> arguments;

  Word pass() const {
    if (*next == nullptr) *next = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name.begin()));
    return std::apply(next->load(), arguments);
  }

  [[nodiscard]] bool is_chosen(int error) const {
    const bool is_ours = our_code.has(caller) || (name == "pthread_create" && standard_library.has(caller));
    if (sabotage == nullptr || !is_ours) return false;
    if (name == "clFinish") sabotage->awaits_kernel = false;
    if (!name.starts_with(sabotage->prefix.data())) return false;
    if (sabotage->awaits_kernel || sabotage->countdown-- != 1) return false;
    sabotage->call = {};
    name.copy(sabotage->call.data(), sabotage->call.size() - 1);
    sabotage->error = error;
    sabotage->has_struck = true;
    return true;
  }

  Word sets_errno(int error, bool can_fail = true) const {
    if (!can_fail || !is_chosen(error)) return pass();
    errno = error;
    return -1;
  }
  Word returns(int error) const { return is_chosen(error) ? error : pass(); }
  Word returns_minus(int error) const { return is_chosen(error) ? -error : pass(); }
  // For a wait: what was waited for is over, and has failed.
  Word ends_in(int error) const {
    const Word status = pass();
    return is_chosen(error) ? error : status;
  }
  Word sets_status(std::size_t position) const {
    if (!is_chosen(CL_OUT_OF_RESOURCES)) return pass();
    if (auto* status = reinterpret_cast<cl_int*>(arguments.at(position))) *status = CL_OUT_OF_RESOURCES;
    return 0;
  }

  // All that goes wrong with receiving on a Unix socket: there is no room for a descriptor.
  Word drops_descriptor() const {
    const Word count = pass();
    auto* message = reinterpret_cast<msghdr*>(arguments[1]);
    const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(message) : nullptr;
    if (rights == nullptr || !is_chosen(EMFILE)) return count;
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    close(descriptor);
    message->msg_controllen = 0;
    message->msg_flags |= MSG_CTRUNC;
    return count;
  }

  [[nodiscard]] int number(std::size_t position) const { return static_cast<int>(arguments.at(position)); }
  [[nodiscard]] bool is_on_a_file() const {
    struct stat status{};
    return fstat(number(0), &status) == 0 && S_ISREG(status.st_mode);
  }
  // Not one of the two that Asio registers for itself, without looking at the result.
  [[nodiscard]] bool registers_ours() const {
    return number(1) == EPOLL_CTL_ADD &&
           (reinterpret_cast<epoll_event*>(arguments[3])->events & EPOLLPRI) != 0;
  }
};

}  // namespace

#define FALLIBLE(name, failure)                                                                             \
  [[gnu::visibility("default")]] Function sabotaged_##name asm(#name);                                      \
  Word sabotaged_##name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j) {   \
    static constinit std::atomic<Function*> next = nullptr;                                                 \
    const Call call{                                                                                        \
        #name, &next, reinterpret_cast<Word>(__builtin_return_address(0)), {a, b, c, d, e, f, g, h, i, j}}; \
    return call.failure;                                                                                    \
  }

// NOLINTBEGIN(readability-identifier-naming): others' names
FALLIBLE(accept4, sets_errno(EMFILE))
FALLIBLE(bind, sets_errno(ENOMEM))
FALLIBLE(chmod, sets_errno(EIO))
FALLIBLE(connect, sets_errno(ENOMEM))
FALLIBLE(epoll_create1, sets_errno(EMFILE))
FALLIBLE(epoll_ctl, sets_errno(ENOSPC, call.registers_ours()))
FALLIBLE(eventfd, sets_errno(EMFILE))
FALLIBLE(fallocate, sets_errno(ENOSPC))
FALLIBLE(fcntl, sets_errno(EMFILE, call.number(1) == F_DUPFD_CLOEXEC || call.number(1) == F_ADD_SEALS))
FALLIBLE(flock, sets_errno(ENOLCK))
FALLIBLE(fork, sets_errno(EAGAIN))
FALLIBLE(ftruncate, sets_errno(EFBIG))
FALLIBLE(getrandom, sets_errno(ENOSYS))
FALLIBLE(getsockopt, sets_errno(ENOMEM))
FALLIBLE(listen, sets_errno(EADDRINUSE))
FALLIBLE(lstat, sets_errno(ENOMEM))
FALLIBLE(madvise, sets_errno(EAGAIN))
FALLIBLE(memfd_create, sets_errno(EMFILE))
FALLIBLE(mmap, sets_errno(ENOMEM))
FALLIBLE(mremap, sets_errno(ENOMEM))
FALLIBLE(open, sets_errno(EMFILE))
FALLIBLE(poll, sets_errno(ENOMEM))
FALLIBLE(pipe2, sets_errno(EMFILE))
FALLIBLE(pthread_create, returns(EAGAIN))
FALLIBLE(read, sets_errno(ENOMEM))
FALLIBLE(recvmsg, drops_descriptor())
FALLIBLE(rename, sets_errno(ENOSPC))
FALLIBLE(send, sets_errno(ENOBUFS))
FALLIBLE(sendmsg, sets_errno(ENOBUFS))
FALLIBLE(signalfd, sets_errno(EMFILE))
FALLIBLE(socket, sets_errno(EMFILE))
FALLIBLE(syscall, sets_errno(EMFILE, call.number(0) == SYS_pidfd_open))
FALLIBLE(timerfd_create, sets_errno(EMFILE))
FALLIBLE(unlink, sets_errno(EIO))
FALLIBLE(write, sets_errno(ENOSPC, call.is_on_a_file()))

FALLIBLE(sd_notify, returns_minus(EMFILE))
FALLIBLE(sd_notify_barrier, returns_minus(EMFILE))
FALLIBLE(sd_pid_notify_with_fds, returns_minus(EMFILE))

FALLIBLE(clBuildProgram, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clCreateBuffer, sets_status(4))
FALLIBLE(clCreateCommandQueue, sets_status(3))
FALLIBLE(clCreateContext, sets_status(5))
FALLIBLE(clCreateKernel, sets_status(2))
FALLIBLE(clCreateProgramWithSource, sets_status(4))
FALLIBLE(clEnqueueMapBuffer, sets_status(9))
FALLIBLE(clEnqueueNDRangeKernel, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clEnqueueReadBuffer, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clEnqueueWriteBuffer, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clFinish, ends_in(CL_OUT_OF_RESOURCES))
FALLIBLE(clFlush, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clGetContextInfo, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clGetDeviceIDs, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clGetDeviceInfo, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clGetEventInfo, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clGetKernelWorkGroupInfo, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clGetPlatformIDs, returns(CL_OUT_OF_HOST_MEMORY))
FALLIBLE(clGetPlatformInfo, returns(CL_OUT_OF_HOST_MEMORY))
FALLIBLE(clSetKernelArg, returns(CL_OUT_OF_RESOURCES))
FALLIBLE(clWaitForEvents, ends_in(CL_OUT_OF_RESOURCES))
// NOLINTEND(readability-identifier-naming)

}  // namespace gb::test
// NOLINTEND(performance-no-int-to-ptr)
