#include "keygate/base/vectors.h"

static enum vectors limit = VECTORS_256;

enum vectors vectors_in_use(void)
{
    enum vectors widest = HAS_VECTORS_128 ? VECTORS_128 : VECTORS_NONE;
#if HAS_VECTORS_256
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))
        widest = VECTORS_256;
#endif
    return widest < limit ? widest : limit;
}

void vectors_limit(enum vectors widest)
{
    limit = widest;
}
