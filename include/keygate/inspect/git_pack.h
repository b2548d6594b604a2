/*
 * Reads the text of the objects in a push (gitformat-pack), as the push goes by. Of a delta, that is the text
 * that it inserts: what it copies is in another object of the push, or the origin has it already.
 */
#pragma once

#include "keygate/base/slice.h"

struct git_pack;

/* For the whole body of a push, from its commands on. NULL if there is no memory. */
MUST_USE struct git_pack *git_pack_new(void);
/*
 * Takes some of `input`, and gives how many bytes of text it wrote. A NUL follows each object, and stands for
 * what a delta copies. `size` is at least 2. Past the last object or anything malformed, input is ignored.
 */
size_t git_pack_step(struct git_pack *pack, struct slice *input, char *out, size_t size);
/* Whether another step may give more text without more input. */
bool git_pack_has_more(const struct git_pack *pack);
/* Whether it stopped reading for want of memory. */
bool git_pack_has_failed(const struct git_pack *pack);
/* The bytes that it holds. Takes NULL. */
size_t git_pack_memory(const struct git_pack *pack);
/* Takes NULL. */
void git_pack_free(struct git_pack *pack);
