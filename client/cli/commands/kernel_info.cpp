#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/report.hpp"
#include "client/cli/render/table.hpp"
#include "kernels/opencl/context.hpp"
#include "kernels/opencl/discovery.hpp"
#include "proto/system/environment.hpp"
#include "proto/system/handles.hpp"

namespace gb::cli {
namespace {

constexpr Bytes max_source_bytes = 64 * mib;
constexpr std::uint64_t max_items = std::uint64_t{1} << 62U;

struct Request {
  std::string source;
  std::string build_options;
  std::optional<std::uint64_t> items;
};

Request read_request(const Options& options) {
  Request request;
  if (options.items) request.items = parse_count(*options.items, "a number of items");
  if (request.items > max_items) throw Error(Cause::invalid, "--items can be at most 2^62");
  std::optional<std::string> source =
      read_file(options.file == "-" ? "/dev/stdin" : options.file, max_source_bytes);
  if (!source) throw_errno("cannot read " + quote(options.file));
  // Drivers take a length of 0 to mean something else, and some stumble over a byte-order mark.
  request.source = (source->starts_with("\xef\xbb\xbf") ? source->substr(3) : *source) + "\n";
  // Drivers split their options at spaces, quoted or not.
  const std::string directory = std::filesystem::absolute(options.file).parent_path();
  if (directory.find_first_of(" \"") == std::string::npos) request.build_options = "-I " + directory + " ";
  request.build_options += options.build_options;
  return request;
}

void add_kernels(const Request& request, cl_device_id id, DeviceIndex index, pb::KernelList& list) {
  const cl::Context context(id);
  const cl::Program program = context.build(request.source, request.build_options);
  const std::string names = cl::query_text(clGetProgramInfo, program.get(), CL_PROGRAM_KERNEL_NAMES);
  for (const std::string_view name : split(names, ';')) {
    const cl::Kernel kernel = context.kernel(program, std::string(name));
    const auto bytes = [&](cl_kernel_work_group_info key) {
      return cl::query<cl_ulong>(clGetKernelWorkGroupInfo, kernel.handle.get(), id, key);
    };
    pb::KernelList::Kernel& out = *list.add_kernels();
    out.set_name(printable(name));
    out.set_device(index);
    out.set_max_work_group_size(kernel.limits.max_group_size);
    out.set_preferred_multiple(kernel.limits.preferred_multiple);
    out.set_local_bytes(bytes(CL_KERNEL_LOCAL_MEM_SIZE));
    out.set_private_bytes(bytes(CL_KERNEL_PRIVATE_MEM_SIZE));
    if (kernel.limits.required_group_size[0] != 0) {
      out.set_required_work_group_size(fmt::format("{}", fmt::join(kernel.limits.required_group_size, "x")));
    }
    if (const auto launch = request.items ? kernel.limits.launch(*request.items) : std::nullopt) {
      out.set_local_size(launch->local_size);
      out.set_global_size(launch->global_size);
    }
  }
}

void print(const pb::KernelList& list, const DeviceInfo& device, bool wants_launch) {
  Table table{"KERNEL",   ">WORK-GROUP LIMIT", ">PREFERRED MULTIPLE",
              "REQUIRES", ">LOCAL MEMORY",     ">PRIVATE MEMORY",
              "LAUNCH"};
  for (const pb::KernelList::Kernel& kernel : list.kernels()) {
    if (kernel.device() != device.index) continue;
    std::string launch = wants_launch ? "none: it requires more than the limit" : "";
    if (kernel.has_local_size())
      launch = fmt::format("global {}, local {}", kernel.global_size(), kernel.local_size());
    table.add({kernel.name(), std::to_string(kernel.max_work_group_size()),
               std::to_string(kernel.preferred_multiple()), kernel.required_work_group_size(),
               format_bytes(kernel.local_bytes()), format_bytes(kernel.private_bytes()), launch});
  }
  fmt::print("Device {}: {}\n{}", device.index, device.name,
             table.empty() ? "  the file has no kernel\n" : table.render());
  if (wants_launch && !table.empty())
    fmt::print("The global size is rounded up: the kernel must ignore the items beyond the last.\n");
}

}  // namespace

int kernel_info(const Options& options) {
  const Request request = read_request(options);
  disable_hooks();
  const cl::Discovery found = cl::discover();
  const bool is_auto =
      options.devices.empty() || (options.devices.size() == 1 && lower_case(options.devices[0]) == "auto");
  pb::KernelList list;
  for (const DeviceIndex index :
       is_auto ? DeviceSet::only(0) : select_devices(found.devices, options.devices)) {
    add_kernels(request, found.ids[index], index, list);
    if (!options.json) print(list, found.devices[index], request.items.has_value());
  }
  return options.json ? print_json(list) : 0;
}

}  // namespace gb::cli
