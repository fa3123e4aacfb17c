// The functions of opconform.h. Exceptions stop here.
#include <cstdio>
#include <new>
#include <vector>

#include "core/context.h"
#include "core/executor.h"
#include "core/float_environment.h"
#include "core/optional_dtypes.h"
#include "core/runtime.h"

namespace opc {
namespace {

thread_local char last_error[896] = "";

// Runs `body`, which may name the operator so that a message can start with it.
template <class F>
OpcStatus guarded(const F& body) noexcept {
  const char* op = nullptr;
  const auto record = [&](OpcStatus status, const char* message) {
    std::snprintf(last_error, sizeof last_error, "%s%s%s", op ? op : "", op ? ": " : "", message);
    return status;
  };
  try {
    const DefaultFloatEnvironment environment;
    body(op);
    return OPC_OK;
  } catch (const Error& error) {
    return record(error.status, error.message.c_str());
  } catch (const std::bad_alloc&) {
    return record(OPC_ERR_INTERNAL, "out of memory");
  } catch (const std::exception& error) {
    return record(OPC_ERR_INTERNAL, error.what());
  } catch (...) {
    return record(OPC_ERR_INTERNAL, "unknown failure");
  }
}

const Op& find_op(int32_t index) {
  const Registry& ops = runtime().ops;
  if (index < 0 || index >= ops.size()) refuse("there is no operator with index %d", index);
  return ops[index];
}

// A refused call leaves the outputs that were to be inferred as they were, so it can be retried.
void plan_or_restore(const Op& op, const OpcCall& call, OpcExecutor& executor) {
  Plan plan(op.info(), call, executor);
  check_coded(op, call);
  std::vector<OpcTensor*> inferred;
  for (int slot = 0; slot < call.num_outputs; ++slot) {
    OpcTensor* tensor = call.outputs[slot];
    if (tensor && tensor->ndim == OPC_INFER) inferred.push_back(tensor);
  }
  try {
    op.planner()(plan);
  } catch (...) {
    for (OpcTensor* tensor : inferred) tensor->ndim = OPC_INFER;
    throw;
  }
}

}  // namespace
}  // namespace opc

using namespace opc;

int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }

const OpcLibraryInfo* opc_library_info(void) {
  static constexpr OpcLibraryInfo kInfo = {sizeof kInfo, OPC_ABI_NEWEST, nullptr};
  return &kInfo;
}

int32_t opc_op_count(void) {
  int32_t count = 0;
  guarded([&](const char*&) { count = runtime().ops.size(); });
  return count;
}

const OpcOpInfo* opc_op_info(int32_t op) {
  const OpcOpInfo* info = nullptr;
  guarded([&](const char*&) { info = &find_op(op).info(); });
  return info;
}

OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor) {
  return opc_plan2(call, nullptr, workspace_size, executor);
}

OpcStatus opc_plan2(const OpcCall* call, const OpcContext* context, uint64_t* workspace_size,
                    OpcExecutor** executor) {
  return guarded([&](const char*& name) {
    if (!executor) fail(OPC_ERR_NULL, "executor is NULL");
    *executor = nullptr;
    if (!workspace_size) fail(OPC_ERR_NULL, "workspace_size is NULL");
    *workspace_size = 0;
    if (!call) fail(OPC_ERR_NULL, "call is NULL");
    if (!runtime().error.empty()) fail(OPC_ERR_INTERNAL, "%s", runtime().error.c_str());
    const Op& op = find_op(call->op);
    name = op.info().name;
    auto result = std::make_unique<OpcExecutor>();
    check_context(op.info(), *call, context);
    try {
      plan_or_restore(op, *call, *result);
    } catch (const Error& error) {
      if (error.status == OPC_ERR_INVALID) fail_if_only_the_kernel_lacks(op, *call);
      throw;
    }
    *workspace_size = result->workspace_size();
    *executor = result.release();
  });
}

OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                  uint64_t workspace_size) {
  return opc_run2(executor, call, nullptr, workspace, workspace_size);
}

OpcStatus opc_run2(const OpcExecutor* executor, const OpcCall* call, const OpcContext* context,
                   void* workspace, uint64_t workspace_size) {
  return guarded([&](const char*& name) {
    if (!executor) fail(OPC_ERR_NULL, "executor is NULL");
    if (!call) fail(OPC_ERR_NULL, "call is NULL");
    const OpcOpInfo& info = find_op(executor->op).info();
    name = info.name;
    check_context(info, *call, context);
    executor->run(*call, workspace, workspace_size);
  });
}

void opc_release(OpcExecutor* executor) { delete executor; }

const char* opc_last_error(void) { return last_error; }

const char* opc_runtime_info(void) {
  const char* info = "";
  guarded([&](const char*&) { info = runtime().info.c_str(); });
  return info;
}
