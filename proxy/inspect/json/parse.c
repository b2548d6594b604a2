/* JSON's grammar (RFC 8259). One parser serves both to check a text and to index it. */
#include "keygate/inspect/json_index.h"

#include "scalar.h"
#include "string_reader.h"

#include "keygate/base/shortage.h"

#include <stdlib.h>

enum { FIRST_ROOM = 256 };

struct parser {
    const char *end;
    string_reader *read_string;
    struct json_index *index; /* NULL if the text is only checked */
    size_t most;
    enum json_indexing failure;
};

/* Each function below takes the place where something starts, and gives the place after it, or NULL on
 * failure. */

static inline const char *skip_space(const struct parser *parser, const char *at)
{
    while (at < parser->end && (unsigned char)*at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

static inline bool is_at(const struct parser *parser, const char *at, char wanted)
{
    return at < parser->end && *at == wanted;
}

static bool make_room(struct parser *parser)
{
    struct json_index *index = parser->index;
    size_t room = size_min(index->room ? 4 * index->room : FIRST_ROOM, parser->most);
    if (room == index->room) {
        parser->failure = JSON_TOO_MANY;
        return false;
    }
    struct json_node *nodes = realloc(index->nodes, room * sizeof *nodes);
    if (!nodes) {
        shortage_note();
        parser->failure = JSON_NO_MEMORY;
        return false;
    }
    index->nodes = nodes;
    index->room = room;
    return true;
}

static inline void note_key(struct json_index *index, struct slice key, const char *end)
{
    size_t bit;
    if (json_key_bit(key, end, &bit)) {
        index->keys_seen[bit / 64] |= (uint64_t)1 << bit % 64;
        return;
    }
    free(index->keys_seen);
    index->keys_seen = NULL;
}

static inline bool add_node(struct parser *parser, const char *at, struct slice key)
{
    struct json_index *index = parser->index;
    if (index->count == index->room && !make_room(parser))
        return false;
    if (key.ptr && index->keys_seen)
        note_key(index, key, parser->end);
    index->nodes[index->count++] = (struct json_node){
        .start = (uint32_t)(at - index->text),
        .opener = *at,
        .key_initial = json_key_initial(key),
        .key_bytes = (uint16_t)size_min(key.len, UINT16_MAX),
    };
    return true;
}

static const char *parse_word(const struct parser *parser, const char *at)
{
    struct slice rest = { at, (size_t)(parser->end - at) };
    bool is_word = slice_skip(&rest, SLICE("true")) || slice_skip(&rest, SLICE("false")) ||
                   slice_skip(&rest, SLICE("null"));
    return is_word || json_skip_number(&rest) ? rest.ptr : NULL;
}

/* Also takes the colon, and the space after it. */
static inline const char *parse_key(const struct parser *parser, const char *at, struct slice *key)
{
    const char *after = is_at(parser, at, '"') ? parser->read_string(at + 1, parser->end) : NULL;
    if (!after)
        return NULL;
    *key = (struct slice){ at + 1, (size_t)(after - at) - 2 };
    after = skip_space(parser, after);
    return is_at(parser, after, ':') ? skip_space(parser, after + 1) : NULL;
}

static const char *parse_structure(struct parser *parser, const char *at, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static inline const char *parse_value(struct parser *parser, const char *at, struct slice key, unsigned depth)
{
    struct json_index *index = parser->index;
    size_t own = index ? index->count : 0;
    if (at == parser->end || (index && !add_node(parser, at, key)))
        return NULL;
    if (*at == '"')
        at = parser->read_string(at + 1, parser->end);
    else if (*at == '{' || *at == '[')
        at = parse_structure(parser, at, depth);
    else
        at = parse_word(parser, at);
    if (at && index) {
        index->nodes[own].end = (uint32_t)(at - index->text);
        index->nodes[own].size = (uint32_t)(index->count - own);
    }
    return at;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static const char *parse_structure(struct parser *parser, const char *at, unsigned depth)
{
    bool is_object = *at == '{';
    char closer = is_object ? '}' : ']';
    if (depth == JSON_DEPTH_MAX)
        return NULL;
    at = skip_space(parser, at + 1);
    if (is_at(parser, at, closer))
        return at + 1;
    for (;;) {
        struct slice key = { 0 };
        if (is_object && !(at = parse_key(parser, at, &key)))
            return NULL;
        if (!(at = parse_value(parser, at, key, depth + 1)))
            return NULL;
        at = skip_space(parser, at);
        if (!is_at(parser, at, ','))
            return is_at(parser, at, closer) ? at + 1 : NULL;
        at = skip_space(parser, at + 1);
    }
}

static bool parse(struct parser *parser, struct slice document, struct slice *root)
{
    *root = json_skip_space(document);
    if (root->len == 0)
        return false;
    parser->end = root->ptr + root->len;
    parser->read_string = json_string_reader();
    const char *after = parse_value(parser, root->ptr, (struct slice){ 0 }, 0);
    if (!after)
        return false;
    root->len = (size_t)(after - root->ptr);
    return skip_space(parser, after) == parser->end;
}

bool json_check(struct slice document, struct slice *root)
{
    return parse(&(struct parser){ 0 }, document, root);
}

enum json_indexing json_index_build(struct json_index *index, struct slice document, size_t most)
{
    struct parser parser = { .index = index, .most = most, .failure = JSON_MALFORMED };
    struct slice root;
    *index = (struct json_index){ .text = document.ptr };
    if (document.len > UINT32_MAX)
        return JSON_TOO_MANY;
    index->keys_seen = calloc(1, (1 << JSON_KEY_BITS) / 8); /* without it, rules are only slower */
    if (parse(&parser, document, &root))
        return JSON_INDEXED;
    json_index_free(index);
    return parser.failure;
}

void json_index_free(struct json_index *index)
{
    free(index->nodes);
    free(index->keys_seen);
    *index = (struct json_index){ 0 };
}
