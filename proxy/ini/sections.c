/*
 * inih splits each line into key and value. Left to itself it would also cut long lines and read the rest as
 * a new one, cut section names, join indented lines, split at colons, and give no line numbers. So a reader
 * of ours feeds it one cleaned line at a time, and keeps the whole text.
 */
#include "keygate/ini/sections.h"

#include "keygate/base/charset.h"
#include "keygate/base/encoding.h"

#include <ini.h>

struct reader {
    struct slice rest;
    struct location at;
    struct slice line; /* what inih was last given, uncut; emptied once inih has understood it */
    struct arena *arena;
    struct ini_sections *sections;
    bool in_section;
    struct diagnostics *diagnostics;
};

/* The file as UTF-8 in the reader's arena. If it cannot be decoded, that is reported, and it is empty. */
static struct slice decode(struct reader *reader, struct slice bytes)
{
    struct buffer text = { .cap = SIZE_MAX };
    struct error error;
    struct slice kept = SLICE("");
    if (text_file_decode(bytes, &text, &error)) {
        kept = slice_of(arena_string(reader->arena, buffer_slice(&text)));
    } else {
        struct location at = { reader->at.file, text_file_fault_line(buffer_slice(&text)) };
        diagnostics_error(reader->diagnostics, at, "%s", error.text);
    }
    buffer_free(&text);
    return kept;
}

static bool is_not_control(char c)
{
    return c == '\t' || ((unsigned char)c >= ' ' && c != 0x7f);
}

/* Drops the comment and the white space around what is left. A line that cannot be read comes back empty. */
static struct slice clean(struct reader *reader, struct slice line)
{
    bool quoted = false;
    for (size_t i = 0; i < line.len; i++) {
        quoted ^= line.ptr[i] == '"';
        if (!quoted && ascii_is_one_of(line.ptr[i], ";#") &&
            (i == 0 || ascii_is_one_of(line.ptr[i - 1], " \t")))
            line.len = i;
    }
    const char *fault = !slice_all(line, is_not_control)
                            ? "the line holds a control character; is this a text file?"
                        : !utf8_is_valid(line) ? "the line is not UTF-8; save the file as UTF-8"
                        : quoted               ? "a double quote is not closed"
                                               : NULL;
    if (fault)
        diagnostics_error(reader->diagnostics, reader->at, "%s", fault);
    return fault ? SLICE("") : slice_trim(line);
}

static void begin_section(struct reader *reader, struct slice line)
{
    struct slice rest = slice_from(line, 1), inside = rest;
    if (!slice_take_until(&rest, ']', &inside) || rest.len > 0)
        diagnostics_error(reader->diagnostics, reader->at, "a section line must end with ]");
    inside = slice_trim(inside);
    size_t kind_len = size_min(slice_find(inside, SLICE(" ")), slice_find(inside, SLICE("\t")));
    struct ini_section section = {
        .kind = slice_head(inside, kind_len),
        .name = ini_unquote(slice_trim(slice_from(inside, kind_len))),
        .location = reader->at,
    };
    ARENA_PUSH(reader->arena, reader->sections, section);
    reader->in_section = !reader->arena->failed;
}

static char *give_line(char *out, int size, void *context)
{
    struct reader *reader = context;
    if (reader->line.len > 0)
        diagnostics_error(reader->diagnostics, reader->at,
                          "expected KEY = VALUE (a list goes on one line, or repeats its key)");
    for (reader->line.len = 0; reader->line.len == 0;) {
        if (reader->rest.len == 0)
            return NULL;
        reader->at.line++;
        struct slice line = clean(reader, slice_next(&reader->rest, '\n'));
        if (slice_starts_with(line, SLICE("[")) && !slice_has(line, '='))
            begin_section(reader, line);
        else
            reader->line = line;
    }

    /* A key under [hosts] may have colons, and brackets too. */
    size_t len =
        size_min(reader->line.len, (size_t)size - 2); /* newer inih skips ahead after a full buffer */
    for (size_t i = 0; i < len; i++)
        out[i] = (char)(ascii_is_one_of(reader->line.ptr[i], ":[") ? '_' : reader->line.ptr[i]);
    out[len] = '\0';
    return out;
}

static int take_entry(void *context, const char *section, const char *key, const char *cut_value)
{
    (void)section;
    (void)cut_value;
    struct reader *reader = context;
    struct slice value = reader->line;
    struct ini_entry entry = { .key = slice_head(value, strlen(key)), .line = reader->at.line };
    slice_next(&value, '=');
    entry.value = slice_trim(value);
    reader->line.len = 0;

    if (reader->in_section)
        ARENA_PUSH(reader->arena, &reader->sections->items[reader->sections->count - 1].entries, entry);
    else
        diagnostics_error(reader->diagnostics, reader->at, "'%.*s' comes before any [section]",
                          SLICE_ARG(entry.key));
    return 1;
}

void ini_read(const char *path, struct slice bytes, struct arena *arena, struct ini_sections *sections,
              struct diagnostics *diagnostics)
{
    struct reader reader = {
        .at = { arena_string(arena, slice_of(path)), 0 },
        .arena = arena,
        .sections = sections,
        .diagnostics = diagnostics,
    };
    reader.rest = decode(&reader, bytes);
    if (ini_parse_stream(give_line, &reader, take_entry, &reader) < 0 || reader.rest.len > 0)
        diagnostics_error(diagnostics, reader.at, "the file could not be read to its end");
}

bool ini_is_kind(const struct ini_section *section, const char *kind)
{
    return slice_equal_nocase(section->kind, slice_of(kind));
}

const struct ini_entry *ini_find(const struct ini_section *section, struct slice key)
{
    for (size_t i = 0; i < section->entries.count; i++) {
        if (slice_equal_nocase(section->entries.items[i].key, key))
            return &section->entries.items[i];
    }
    return NULL;
}

struct slice ini_unquote(struct slice value)
{
    struct slice inside = slice_head(slice_from(value, 1), value.len - 2);
    bool quoted = value.len >= 2 && value.ptr[0] == '"' && value.ptr[value.len - 1] == '"';
    return quoted && !slice_has(inside, '"') ? inside : value;
}

bool ini_take_item(struct slice *list, struct arena *arena, struct slice *item)
{
    struct slice written = { 0 };
    while (written.len == 0) {
        if (list->len == 0)
            return false;
        size_t len = 0;
        for (bool quoted = false; len < list->len && (quoted || list->ptr[len] != ','); len++)
            quoted ^= list->ptr[len] == '"';
        written = slice_trim(slice_head(*list, len));
        *list = slice_from(*list, len + 1);
    }
    char *text = arena_alloc(arena, written.len + 1);
    *item = (struct slice){ text, 0 };
    for (size_t i = 0; text && i < written.len; i++) {
        if (written.ptr[i] != '"')
            text[item->len++] = written.ptr[i];
    }
    return text != NULL;
}
