/* Bounded text for a person, which says how much it leaves out. */
#pragma once

#include "keygate/base/buffer.h"

/* Set the first two members, and zero the rest. */
struct passage {
    size_t room; /* in bytes, apart from the words that tell of a cut */
    const char *separator;
    struct buffer text;
    size_t items, items_left_out;
    bool is_cut;
};

/* Appends at most `most` bytes as UTF-8, with placeholders masked. False if it had to cut, as it then says.
 */
bool write_excerpt(struct slice text, size_t most, struct buffer *out);

/* Adds an item, cut to `most` bytes and to the room that is left. Once there is none, items are only counted.
 */
void passage_add(struct passage *passage, struct slice item, size_t most);
/* The same as "label: value". Further lines are indented, so that they cannot pass for other fields. */
void passage_add_labelled(struct passage *passage, struct slice label, struct slice value, size_t most);
/* Ends it with "and N more" if need be. The text lasts until the buffer is freed. */
struct slice passage_finish(struct passage *passage);
/* Ends it by saying that there is more, of which not even the amount is known. */
void passage_end_early(struct passage *passage, const char *what);
