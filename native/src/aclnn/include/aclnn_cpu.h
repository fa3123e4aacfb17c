/* Functions that only the aclnn-cpu stand-in has. Link with -lascendcl -lnnopbase. */
#ifndef ACLCPU_ACLNN_CPU_H
#define ACLCPU_ACLNN_CPU_H

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For the end of a test, when only streams should be left. Reports every other object and all
 * device memory as leaked, and frees them. Returns the reports made since the last audit, one a
 * line, or NULL if there are none. The text lasts until this thread's next audit. */
ACL_FUNC_VISIBILITY const char* aclcpuAudit(void);

/* One line on the kernels in use, or NULL if they cannot be loaded: see aclGetRecentErrMsg(). */
ACL_FUNC_VISIBILITY const char* aclcpuKernelInfo(void);

#ifdef __cplusplus
}
#endif

#endif
