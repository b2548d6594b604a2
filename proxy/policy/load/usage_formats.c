#include "keygate/policy/usage_formats.h"

#include "keygate/ini/loader.h"
#include "keygate/inspect/json.h"

static const unsigned char text[] = {
#include "usage.inc"
};

/* The file's own comments describe its keys. */
#define LIST(name, type, member)                                            \
    {                                                                       \
        name, KEY_LIST, read_texts, offsetof(struct type, member), NULL, "" \
    }

static const struct key request_keys[] = {
    LIST("model_after", usage_formats, model_after),
    LIST("model_parameter", usage_formats, model_parameters),
    LIST("model", usage_formats, model_pointers),
    LIST("starts", usage_formats, starts),
    LIST("streams", usage_formats, streams),
    LIST("copies", usage_formats, copies),
    LIST("hidden_input", usage_formats, hidden_input),
    LIST("uncounted", usage_formats, uncounted),
    LIST("uncounted_parameter", usage_formats, uncounted_parameters),
    LIST("uncounted_header", usage_formats, uncounted_headers),
    LIST("surcharged", usage_formats, surcharged),
    { 0 },
};

static void read_counting(struct loader *loader, struct slice value, void *field)
{
    static const char *const words[] = {
        [COUNTING_POSSIBLE] = "possible", [COUNTING_FREE] = "free", [COUNTING_IMPOSSIBLE] = "impossible", NULL
    };
    *(enum counting *)field = (enum counting)loader_choose(loader, value, words);
}

static const struct key call_keys[] = {
    LIST("path", call_kind, paths),
    LIST("max_output", call_kind, max_output),
    { "counting", KEY_SINGLE, read_counting, offsetof(struct call_kind, counting), NULL, "" },
    { "has_output", KEY_SINGLE, read_flag, offsetof(struct call_kind, has_output), NULL, "" },
    { 0 },
};

/* A [responses] or [counts] section, as written. */
struct written {
    struct strings within, early, pointers[ROLE_WRAPPED + 1];
    bool is_repeated;
};

static const struct key response_keys[] = {
    LIST("within", written, within),
    LIST("early", written, early),
    LIST("input", written, pointers[ROLE_INPUT]),
    LIST("output", written, pointers[ROLE_OUTPUT]),
    LIST("cached", written, pointers[ROLE_CACHED]),
    LIST("written", written, pointers[ROLE_WRITTEN]),
    LIST("total", written, pointers[ROLE_TOTAL]),
    { "repeated", KEY_SINGLE, read_flag, offsetof(struct written, is_repeated), NULL, "" },
    LIST("extra_cached", written, pointers[ROLE_EXTRA_CACHED]),
    LIST("extra_written", written, pointers[ROLE_EXTRA_WRITTEN]),
    LIST("model", written, pointers[ROLE_MODEL]),
    LIST("text", written, pointers[ROLE_TEXT]),
    LIST("wrapped", written, pointers[ROLE_WRAPPED]),
    { 0 },
};

/* Finds or adds the field that a pointer leads to. NULL without memory. */
static struct usage_field *descend(struct loader *loader, struct usage_field *field, struct slice pointer)
{
    while (field && pointer.len > 0) {
        struct slice name = json_pointer_take(&pointer);
        struct usage_field *child = usage_field_child(field, name);
        if (!child && (child = arena_alloc(loader->arena, sizeof *child))) {
            *child = (struct usage_field){ .name = name, .next = field->first_child };
            field->first_child = child;
        }
        field = child;
    }
    return field;
}

static void add_field(struct loader *loader, struct usage_formats *formats, struct slice within,
                      const char *pointer, struct usage_field meaning)
{
    struct usage_field *root = slice_skip(&within, SLICE("header:")) ? &formats->headers : &formats->body;
    struct usage_field *field = descend(loader, descend(loader, root, within), slice_of(pointer));
    if (!field)
        return;
    if (field->role != ROLE_NONE)
        LOADER_ERROR(loader, "%.*s%s has two meanings", SLICE_ARG(within), pointer);
    field->role = meaning.role;
    field->slot = meaning.slot;
    field->is_early = meaning.is_early;
    field->is_repeated = meaning.is_repeated;
}

static void add_count(struct loader *loader, struct usage_formats *formats, const struct written *written,
                      const char *pointer, struct usage_slot slot)
{
    if (formats->slot_count == USAGE_SLOTS_MAX) {
        LOADER_ERROR(loader, "there are over %d counts", USAGE_SLOTS_MAX);
        return;
    }
    struct usage_field meaning = { .role = slot.role,
                                   .slot = formats->slot_count,
                                   .is_repeated = written->is_repeated };
    formats->slots[formats->slot_count++] = slot;
    for (size_t i = 0; i < written->within.count; i++)
        add_field(loader, formats, slice_of(written->within.items[i]), pointer, meaning);
    meaning.is_early = true;
    for (size_t i = 0; i < written->early.count; i++)
        add_field(loader, formats, slice_of(written->early.items[i]), pointer, meaning);
}

static void read_response_section(struct loader *loader, const struct ini_section *section, unsigned number,
                                  struct usage_formats *formats)
{
    struct written written = { 0 };
    loader_read_keys(loader, response_keys, NULL, section, &written);
    for (enum usage_role role = ROLE_INPUT; role <= ROLE_WRAPPED; role++) {
        for (size_t i = 0; i < written.pointers[role].count; i++) {
            const char *pointer = written.pointers[role].items[i];
            if (role <= ROLE_EXTRA_WRITTEN)
                add_count(loader, formats, &written, pointer, (struct usage_slot){ number, role });
            else
                add_field(loader, formats, SLICE(""), pointer, (struct usage_field){ .role = role });
        }
    }
}

bool usage_formats_load(struct usage_formats *formats, struct arena *arena, struct error *error)
{
    struct ini_sections sections = { 0 };
    struct diagnostics diagnostics = { 0 };
    struct loader loader = { .arena = arena, .diagnostics = &diagnostics };
    ini_read("usage.ini", (struct slice){ (const char *)text, sizeof text }, arena, &sections, &diagnostics);
    for (unsigned i = 0; i < sections.count && !arena->failed; i++) {
        const struct ini_section *section = &sections.items[i];
        struct call_kind kind = { .has_output = true };
        if (ini_is_kind(section, "requests")) {
            loader_read_keys(&loader, request_keys, NULL, section, formats);
        } else if (ini_is_kind(section, "call")) {
            loader_read_keys(&loader, call_keys, NULL, section, &kind);
            ARENA_PUSH(arena, &formats->kinds, kind);
        } else {
            read_response_section(&loader, section, i, formats);
        }
    }
    bool is_sound = diagnostics.errors == 0 && !arena->failed;
    diagnostics_free(&diagnostics);
    return is_sound || FAIL(error, "out of memory while reading the formats of usage");
}
