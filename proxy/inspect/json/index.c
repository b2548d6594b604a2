/* Moving about in an indexed JSON text. parse.c builds the index. */
#include "keygate/inspect/json_index.h"

#include "scalar.h"

#include "keygate/base/invariant.h"

enum { EFFORT_EACH_MEMBER = 2, EFFORT_EACH_KEY_BYTE = 4 };

const struct json_node *json_index_find(const struct json_index *index, struct slice value)
{
    size_t start = (size_t)(value.ptr - index->text), low = 0, high = index->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(index->nodes[middle].start <= start ? &low : &high) = middle;
    }
    INVARIANT(low < index->count && index->nodes[low].start == start);
    return &index->nodes[low];
}

/* Only a comma and white space lie between the end of one member and the quote that opens the next key. */
static inline const char *start_of_key(const struct json_index *index, const struct json_node *object,
                                       const struct json_node *previous)
{
    const char *at = index->text + (previous ? previous->end : object->start);
    while (*at != '"')
        at++;
    return at + 1;
}

struct slice json_node_key(const struct json_index *index, const struct json_node *object,
                           const struct json_node *previous, const struct json_node *member)
{
    const char *start = start_of_key(index, object, previous);
    if (member->key_bytes < UINT16_MAX)
        return (struct slice){ start, member->key_bytes };
    const char *closing = index->text + member->start - 1;
    while (*closing != '"')
        closing--;
    return (struct slice){ start, (size_t)(closing - start) };
}

static inline bool may_resemble(const struct json_node *member, const struct json_name *name)
{
    if (member->key_initial != name->initial && member->key_initial && name->initial)
        return false;
    return member->key_bytes >= name->least_bytes;
}

enum likeness { KEY_DIFFERS, KEY_RESEMBLES, KEY_EQUALS };

static inline enum likeness compare_key(struct slice key, const struct json_name *name, uint64_t *effort)
{
    size_t same = 0;
    while (name->is_plain && same < name->text.len && key.ptr[same] == name->text.ptr[same])
        same++;
    *effort += same;
    if (same == name->text.len && same == key.len)
        return KEY_EQUALS;
    if (name->is_plain && same < name->text.len) {
        char written = json_key_initial(slice_from(key, same));
        if (written && written != ascii_lower(name->text.ptr[same]))
            return KEY_DIFFERS;
    }
    bool is_equal;
    *effort += EFFORT_EACH_KEY_BYTE * name->text.len;
    if (!json_key_resembles(key, name->text, &is_equal))
        return KEY_DIFFERS;
    return is_equal ? KEY_EQUALS : KEY_RESEMBLES;
}

bool json_node_member(const struct json_index *index, const struct json_node *object,
                      const struct json_name *name, const struct json_node **member, uint64_t *effort)
{
    const struct json_node *previous = NULL;
    uint64_t spent = 0;
    bool is_clear = true;
    *member = NULL;
    JSON_NODE_EACH(each, object) {
        spent += EFFORT_EACH_MEMBER;
        if (may_resemble(each, name)) {
            struct slice key = json_node_key(index, object, previous, each);
            enum likeness likeness = compare_key(key, name, &spent);
            spent += each->start - (previous ? previous->end : object->start) - key.len; /* white space */
            is_clear = likeness == KEY_DIFFERS || (likeness == KEY_EQUALS && !*member);
            if (!is_clear)
                break;
            if (likeness == KEY_EQUALS)
                *member = each;
        }
        previous = each;
    }
    *effort += spent;
    return is_clear;
}

bool json_index_lacks_key(const struct json_index *index, const struct json_name *name)
{
    size_t bit;
    if (!index->keys_seen || !name->is_plain ||
        !json_key_bit(name->text, name->text.ptr + name->text.len, &bit))
        return false;
    return (index->keys_seen[bit / 64] >> bit % 64 & 1) == 0;
}

static bool stands_for_itself(char byte)
{
    return (signed char)byte >= ' ' && byte != '\\' && byte != '"';
}

struct json_name json_name_of(struct slice text)
{
    bool is_plain = text.len < UINT16_MAX && slice_all(text, stands_for_itself);
    if (!is_plain)
        return (struct json_name){ .text = text };
    return (struct json_name){ text, true, json_key_initial(text), text.len };
}
