/* A line of a copy of the log, which a shipper or an editor may have touched. */
#pragma once

#include "keygate/audit/chain.h"
#include "keygate/audit/reader.h"
#include "keygate/os/node.h"

struct copied_line {
    struct log_line line; /* without a byte order mark, a CR or spaces around it */
    bool is_log_line;     /* if not, the rest is empty */
    millis time;
    struct node_name node;
    struct checkpoint self; /* as the line claims; zeros for what it lacks */
};

/* False for a blank line. */
MUST_USE bool copied_line_parse(struct log_line line, struct copied_line *copied);
