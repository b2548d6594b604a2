#include "string_reader.h"

#include "keygate/inspect/json.h"

const char *json_read_string_plainly(const char *at, const char *end)
{
    while (at < end && *at != '"') {
        if ((signed char)*at >= ' ' && *at != '\\') {
            at++;
            continue;
        }
        struct slice rest = { at, (size_t)(end - at) };
        uint32_t c;
        if (!json_take_character(&rest, &c))
            return NULL;
        at = rest.ptr;
    }
    return at < end ? at + 1 : NULL;
}

string_reader *json_string_reader(void)
{
    switch (vectors_in_use()) {
#if HAS_VECTORS_256
    case VECTORS_256:
        return json_read_string_256;
#endif
#if HAS_VECTORS_128
    case VECTORS_128:
        return json_read_string_128;
#endif
    default:
        return json_read_string_plainly;
    }
}
