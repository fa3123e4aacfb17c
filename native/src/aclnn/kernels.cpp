#include "kernels.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>

#include "aclnn_cpu.h"
#include "ledger.h"

namespace aclcpu {
namespace {

constexpr int kNoKernels = ACLNN_ERR_INNER_OPP_KERNEL_PKG_NOT_FOUND;

std::string bundled_path() {
  Dl_info self;
  char real[PATH_MAX];
  if (!dladdr(reinterpret_cast<void*>(&bundled_path), &self) || !realpath(self.dli_fname, real)) {
    fail(kNoKernels, "cannot tell where libnnopbase.so is: set OPCONFORM_ACLNN_KERNELS");
  }
  const std::string path = real;
  return path.substr(0, path.rfind('/')) + "/../../lib/libopconform.so";
}

Kernels load_kernels() {
  const char* variable = std::getenv("OPCONFORM_ACLNN_KERNELS");
  const std::string chosen = variable ? variable : "";
  std::string path = chosen.empty() ? bundled_path() : chosen;
  if (path.find('/') == path.npos) path = "./" + path;  // a file, and not a name to search for
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (!library) fail(kNoKernels, "cannot load the kernels: %s", dlerror());
  const auto symbol = [&](const char* name) {
    if (void* found = dlsym(library, name)) return found;
    fail(kNoKernels, "%s does not export %s (see opconform.h)", path.c_str(), name);
  };
#define ACLCPU_SYMBOL(name) reinterpret_cast<decltype(&name)>(symbol(#name))
  if (ACLCPU_SYMBOL(opc_abi_version)() != OPC_ABI_VERSION) {
    fail(kNoKernels, "%s does not have ABI version %d", path.c_str(), OPC_ABI_VERSION);
  }
  Kernels found{ACLCPU_SYMBOL(opc_op_info),
                ACLCPU_SYMBOL(opc_plan),
                ACLCPU_SYMBOL(opc_run),
                ACLCPU_SYMBOL(opc_release),
                ACLCPU_SYMBOL(opc_last_error),
                {},
                chosen,
                chosen.empty()};
  for (int32_t op = ACLCPU_SYMBOL(opc_op_count)(); op-- > 0;) {
    const OpcOpInfo* info = found.op_info(op);
    if (info) found.by_contract[info->contract ? info->contract : info->name] = op;
  }
  if (found.bundled) found.info = ACLCPU_SYMBOL(opc_runtime_info)();
  return found;
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& loaded = *new Kernels(load_kernels());
  return loaded;
}

}  // namespace aclcpu

aclnnStatus aclnnInit(const char*) {
  return aclcpu::guarded(__func__, [] { aclcpu::kernels(); });
}

aclnnStatus aclnnFinalize() { return ACLNN_SUCCESS; }

const char* aclcpuKernelInfo() {
  return aclnnInit(nullptr) ? nullptr : aclcpu::kernels().info.c_str();
}
