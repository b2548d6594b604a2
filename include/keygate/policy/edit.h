/* Adding to a policy's files. Every byte that they have stays where it is, comments and line ends included.
 */
#pragma once

#include "keygate/policy/policy.h"

/* The lines of both buffers end in LF. */
struct policy_addition {
    const struct profile *profile;
    struct buffer sections;      /* for the end of the main file */
    struct buffer profile_lines; /* to follow the profile's last `rules` line */
};

enum { EDITED_FILES_MAX = 2 };

/* The main file, and the profile's own if that is another. */
struct policy_edit {
    struct file_text before[EDITED_FILES_MAX], after[EDITED_FILES_MAX];
    size_t count;
};

/* It writes no file. `edit` must be zeroed, and needs policy_edit_free() whatever the outcome. */
MUST_USE bool policy_edit_prepare(const struct policy *policy, const struct policy_addition *addition,
                                  struct policy_edit *edit, struct error *error);
void policy_edit_free(struct policy_edit *edit);
