// Graphs that allocate. The driver backs one when it is uploaded or launched, and a launch cannot be
// undone, so we upload it first. A graph that allocates nothing is launched with no more ado.
#include <map>

#include "client/hooks/cuda/reservoir.hpp"

namespace gb::hooks::cuda {
namespace {

struct Need {
  std::shared_ptr<Reservoir> reservoir;
  Bytes size;
};
using Needs = std::vector<Need>;

struct Executables {
  std::mutex mutex;  // never held across a call to the driver
  std::map<Executable, std::shared_ptr<const Needs>> needs;
};
constinit ForkLocal<Executables> executables;

// The most that is live at once on each device, if the nodes run in the order in which they were added.
// Branches that run side by side need more.
class Peaks {
 public:
  void walk(const Api& api, Graph graph) {
    std::size_t count = 0;
    if (!answers(api.cuGraphGetNodes(graph, nullptr, &count)) || count == 0) return;
    std::vector<Node> nodes(count);
    if (!answers(api.cuGraphGetNodes(graph, nodes.data(), &count))) return;
    for (Node node : nodes) visit(api, node);
  }

  [[nodiscard]] Needs needs(const Api& api) const {
    Needs all;
    for (const auto& [device, use] : devices_) {
      if (auto reservoir = Reservoir::of_graphs(api, site_of(api, device)))
        all.push_back({std::move(reservoir), use.peak});
    }
    return all;
  }

 private:
  struct Use {
    Bytes live = 0;
    Bytes peak = 0;
  };

  static bool answers(Status status) {
    if (status != success) warn_of_unplaced_memory();
    return status == success;
  }

  void visit(const Api& api, Node node) {
    int type = 0;
    answers(api.cuGraphNodeGetType(node, &type));
    if (Graph child = nullptr; type == child_graph_node) {
      if (answers(api.cuGraphChildGraphNodeGetGraph(node, &child))) walk(api, child);
    } else if (AllocationNode made{}; type == allocation_node) {
      if (!answers(api.cuGraphMemAllocNodeGetParams(node, &made)) || made.pool.location.type != on_device)
        return;
      Use& use = devices_[made.pool.location.id];
      use.live = saturating_add(use.live, made.size);
      use.peak = std::max(use.peak, use.live);
      live_[made.address] = {&use, made.size};
    } else if (Address address = 0; type == free_node) {
      api.cuGraphMemFreeNodeGetParams(node, &address);
      if (const auto freed = live_.extract(address)) freed.mapped().first->live -= freed.mapped().second;
    }
  }

  std::map<Device, Use> devices_;
  std::map<Address, std::pair<Use*, Bytes>> live_;
};

std::shared_ptr<const Needs> needs_of(Executable executable) {
  Executables* all = executables.peek();
  if (all == nullptr) return nullptr;
  const std::scoped_lock lock(all->mutex);
  const auto found = all->needs.find(executable);
  return found != all->needs.end() ? found->second : nullptr;
}

void forget(Executable executable) {
  if (Executables* all = executables.peek()) {
    const std::scoped_lock lock(all->mutex);
    all->needs.erase(executable);
  }
}

Status note_needs(const Api& api, Executable executable, Graph graph) {
  forget(executable);  // one that had this handle may have gone with its context
  Peaks peaks;
  peaks.walk(api, graph);
  const auto needs = std::make_shared<const Needs>(peaks.needs(api));
  if (needs->empty()) return success;
  for (const Need& need : *needs) {  // a flag can ask for an upload at once
    if (!need.reservoir->catch_up()) return out_of_memory;
  }
  Executables& all = executables.get();
  const std::scoped_lock lock(all.mutex);
  all.needs[executable] = needs;
  return success;
}

}  // namespace

template <class... Options>
Status instantiate(To<Executable*, Graph, Options...> next, Executable* executable, Graph graph,
                   Options... options) {
  Status status = next(executable, graph, options...);
  if (status != success) return status;
  status = or_out_of_memory([&] { return note_needs(*next.api, *executable, graph); });
  if (status != success) next->cuGraphExecDestroy(std::exchange(*executable, nullptr));
  return status;
}

template <Null Default>
Status upload_or_launch(To<Executable, Stream> next, Executable executable, Stream stream) {
  const std::shared_ptr<const Needs> needs = needs_of(executable);
  Stream ours = spell_out(stream, Default);
  if (!needs || is_capturing(*next.api, ours)) return next(executable, stream);
  for (const Need& need : *needs) {
    const auto upload = [&] { return next->cuGraphUpload(executable, ours); };
    // The trimming that comes before a refusal undoes an upload.
    if (need.reservoir->draw(need.size, ours, upload, [] {}) == out_of_memory) return out_of_memory;
  }
  const Status status = next(executable, stream);
  for (const Need& need : *needs) {
    if (!need.reservoir->catch_up())
      warn("a graph took more at its launch than at its upload",
           "the program holds more than it was granted");
  }
  return status;
}

Status destroy_executable(To<Executable> next, Executable executable) {
  forget(executable);
  return may_shrink(next, executable);
}

template Status instantiate(To<Executable*, Graph, Node*, char*, std::size_t>, Executable*, Graph, Node*,
                            char*, std::size_t);
template Status instantiate(To<Executable*, Graph, Flags>, Executable*, Graph, Flags);
template Status instantiate(To<Executable*, Graph, void*>, Executable*, Graph, void*);
template Status upload_or_launch<Null::legacy>(To<Executable, Stream>, Executable, Stream);
template Status upload_or_launch<Null::per_thread>(To<Executable, Stream>, Executable, Stream);

}  // namespace gb::hooks::cuda
