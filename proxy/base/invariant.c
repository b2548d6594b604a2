#include "keygate/base/invariant.h"

#include <stdio.h>
#include <stdlib.h>

void invariant_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}
