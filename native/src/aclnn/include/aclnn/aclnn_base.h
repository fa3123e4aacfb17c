/* What every operator header of the aclnn-cpu stand-in needs. */
#ifndef ACLCPU_ACLNN_BASE_H
#define ACLCPU_ACLNN_BASE_H

#include "aclnn/acl_meta.h"

#define ACLNN_API ACL_FUNC_VISIBILITY

enum {
  ACLNN_SUCCESS = 0,
  ACLNN_ERR_PARAM_NULLPTR = 161001,
  ACLNN_ERR_PARAM_INVALID = 161002,
  ACLNN_ERR_RUNTIME_ERROR = 361001,
  ACLNN_ERR_INNER = 561000,
  ACLNN_ERR_INNER_FIND_KERNEL_ERROR = 561003,
  ACLNN_ERR_INNER_NULLPTR = 561103,
  ACLNN_ERR_INNER_OPP_KERNEL_PKG_NOT_FOUND = 561112
};

#ifdef __cplusplus
extern "C" {
#endif

/* Neither is needed after aclInit(). aclnnInit() loads the kernels, so that a failure shows early.
 */
ACLNN_API aclnnStatus aclnnInit(const char* configPath);
ACLNN_API aclnnStatus aclnnFinalize(void);

#ifdef __cplusplus
}
#endif

#endif
