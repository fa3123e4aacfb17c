/* The runtime of the aclnn-cpu stand-in. Link with -lascendcl. */
#ifndef ACLCPU_ACL_H
#define ACLCPU_ACL_H

#include "acl/acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The path is ignored. A second call returns ACL_ERROR_REPEAT_INITIALIZE and does no harm. */
ACL_FUNC_VISIBILITY aclError aclInit(const char* configPath);

/* Fails, unlike CANN's, if anything was leaked or misused since aclInit(). */
ACL_FUNC_VISIBILITY aclError aclFinalize(void);

/* Why this thread's last failed call failed, or NULL. Reading clears it. */
ACL_FUNC_VISIBILITY const char* aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif

#endif
