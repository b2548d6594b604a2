/* A byte that cuts, and then a gzip file. If that lacks the first byte of one, a header is put before it. */
#include "fuzz.h"

#include "../unit/gzip_readers.h"

void fuzz_gzip(struct slice input)
{
    struct dice dice = { take_byte(&input) };
    struct buffer *wire = scratch();
    if (!slice_starts_with(input, SLICE("\x1f")))
        buffer_add(wire, SLICE("\x1f\x8b\x08\0\0\0\0\0\0\x03"));
    buffer_add(wire, input);
    HOLDS(gzip_readers_agree(exact(buffer_slice(wire)), &dice));
}
