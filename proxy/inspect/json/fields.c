/* The values that a JSON pointer leads to, for a strict server and for any lenient one. */
#include "keygate/inspect/fields.h"

#include "keygate/base/arena.h"

enum {
    EFFORT_EACH_NODE = 8,
    BYTES_SEARCHED_AT_ONCE = 16, /* for an escape, in a string that may then need no decoding */
    STEPS_KEPT_INLINE = 12,
    CLEAR_POINTERS_BYTES = 900,
};

/* The way from an object or array to one of its members or elements. */
struct selector {
    struct json_name name;
    bool is_index; /* the name is all digits */
    uint64_t index;
};

/* One step of a pointer. */
struct step {
    size_t at;                /* where its slash is in the pointer */
    struct selector selector; /* for a wildcard with a filter, `*[KEY=VALUE]`, that is its KEY */
    struct slice wanted;      /* and this is its VALUE */
    bool is_wildcard, has_filter;
};

struct walk {
    struct inspection *inspection;
    const struct json_index *index;
    struct field_visitor *visitor;
    const struct step *end; /* just past the pointer's last step */
    struct arena arena;
    struct buffer text;
    bool is_ambiguous;
};

static struct selector selector_of(struct walk *walk, struct slice written)
{
    struct selector selector = { .is_index = written.len > 0 && slice_all(written, ascii_is_digit) };
    if (selector.is_index && !slice_to_number(written, UINT64_MAX, &selector.index))
        selector.index = UINT64_MAX;
    if (slice_has(written, '~')) {
        buffer_truncate(&walk->text, 0);
        json_pointer_unescape(written, &walk->text);
        written = slice_of(arena_string(&walk->arena, buffer_slice(&walk->text)));
        walk->is_ambiguous |= walk->text.failed || walk->arena.failed;
    }
    selector.name = json_name_of(written);
    return selector;
}

static struct step step_of(struct walk *walk, struct slice written)
{
    struct slice wanted = written, key;
    if (slice_equal(written, SLICE("*")))
        return (struct step){ .is_wildcard = true };
    if (slice_skip(&wanted, SLICE("*[")) && slice_ends_with(wanted, SLICE("]"))) {
        wanted.len--;
        if (slice_take_until(&wanted, '=', &key) && key.len > 0)
            return (struct step){
                .is_wildcard = true, .selector = selector_of(walk, key), .has_filter = true, .wanted = wanted
            };
    }
    return (struct step){ .selector = selector_of(walk, written) };
}

static bool is_structure(const struct json_node *node)
{
    return node->opener == '{' || node->opener == '[';
}

/* Counts work. False once there has been too much, and the walk must end. */
static inline bool spend(struct walk *walk, uint64_t effort)
{
    walk->inspection->memo.effort += effort;
    return inspection_effort_left(walk->inspection) > 0;
}

/* NULL if there is no such member or element. */
static inline const struct json_node *select_in(struct walk *walk, const struct json_node *holder,
                                                const struct selector *selector)
{
    const struct json_node *member = NULL;
    if (holder->opener == '{') {
        walk->is_ambiguous |=
            !json_node_member(walk->index, holder, &selector->name, &member, &walk->inspection->memo.effort);
    } else if (selector->is_index) {
        uint64_t skipped = 0;
        JSON_NODE_EACH(element, holder) {
            if (skipped++ == selector->index || !spend(walk, 2))
                return element;
        }
    }
    return member;
}

/* What a scalar means. It lasts until the next call, and is empty if reading it would be too much work. */
static struct slice meaning_of(struct walk *walk, const struct json_node *scalar)
{
    struct slice written = json_node_text(walk->index, scalar);
    if (!spend(walk, EFFORT_EACH_NODE + written.len / BYTES_SEARCHED_AT_ONCE))
        return SLICE("");
    if (scalar->opener == '"' && !slice_has(written, '\\'))
        return (struct slice){ written.ptr + 1, written.len - 2 };
    buffer_truncate(&walk->text, 0);
    if (spend(walk, EFFORT_EACH_VALUE + written.len))
        json_write_meaning(written, &walk->text);
    walk->is_ambiguous |= walk->text.failed;
    return buffer_slice(&walk->text);
}

static void report_missing(struct walk *walk, bool is_stray)
{
    walk->visitor->visit(walk->visitor, &(struct field_value){ .kind = FIELD_MISSING, .is_stray = is_stray });
}

static void report_value(struct walk *walk, const struct json_node *value, bool is_stray)
{
    struct field_value seen = { .kind = FIELD_STRUCTURE, .is_stray = is_stray };
    if (!is_structure(value)) {
        seen.kind = value->opener == '-' || ascii_is_digit(value->opener) ? FIELD_NUMBER : FIELD_TEXT;
        seen.text = meaning_of(walk, value);
    }
    if (spend(walk, EFFORT_EACH_VALUE))
        walk->visitor->visit(walk->visitor, &seen);
}

static void report_keys(struct walk *walk, const struct json_node *object, bool is_stray)
{
    const struct json_node *previous = NULL;
    JSON_NODE_EACH(member, object) {
        if (!spend(walk, EFFORT_EACH_VALUE + member->start - (previous ? previous->end : object->start)))
            return;
        buffer_truncate(&walk->text, 0);
        json_unescape(json_node_key(walk->index, object, previous, member), &walk->text);
        walk->is_ambiguous |= walk->text.failed;
        walk->visitor->visit(walk->visitor,
                             &(struct field_value){ FIELD_TEXT, buffer_slice(&walk->text), is_stray });
        previous = member;
    }
}

/* Whether a wildcard's filter, if it has one, lets the element through. */
static inline bool is_picked(struct walk *walk, const struct json_node *element, const struct step *step)
{
    if (!step->has_filter)
        return true;
    const struct json_node *member = select_in(walk, element, &step->selector);
    /* A lenient server could read a list as its element, or ignore case, so neither is known not to fit. */
    walk->is_ambiguous |= member && member->opener == '[';
    struct slice text = member && !is_structure(member) ? meaning_of(walk, member) : SLICE("");
    return slice_equal_nocase(text, step->wanted);
}

static void follow(struct walk *walk, const struct json_node *value, const struct step *step, bool is_stray);

/* NOLINTNEXTLINE(misc-no-recursion): see follow() */
static void follow_wildcard(struct walk *walk, const struct json_node *value, const struct step *step,
                            bool is_stray)
{
    if (!is_structure(value))
        report_missing(walk, is_stray);
    /* What is no list may be meant as the one element of one. */
    bool may_be_element =
        value->opener == '{' ? step + 1 < walk->end : value->opener != '[' && value->opener != 'n';
    if (may_be_element && is_picked(walk, value, step))
        follow(walk, value, step + 1, true);
    JSON_NODE_EACH(each, value) {
        if (!spend(walk, 2))
            return;
        if (is_picked(walk, each, step))
            follow(walk, each, step + 1, is_stray);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): each call goes a step along the pointer, or a level into the document */
static void follow(struct walk *walk, const struct json_node *value, const struct step *step, bool is_stray)
{
    bool has_arrived = step == walk->end;
    if (!spend(walk, EFFORT_EACH_NODE))
        return;
    if (!has_arrived && step->is_wildcard) {
        follow_wildcard(walk, value, step, is_stray);
        return;
    }

    if (!has_arrived) {
        const struct json_node *member = select_in(walk, value, &step->selector);
        if (member)
            follow(walk, member, step + 1, is_stray);
        else
            report_missing(walk, is_stray);
    } else if (!walk->visitor->wants_keys) {
        report_value(walk, value, is_stray);
    } else if (value->opener == '{') {
        report_keys(walk, value, is_stray);
    }

    /* A list that stands where one value belongs may be read as any of its elements. */
    if (value->opener != '[' || (!has_arrived && step->selector.is_index))
        return;
    JSON_NODE_EACH(element, value) {
        if (!spend(walk, 0))
            return;
        follow(walk, element, step, true);
    }
}

/* Whether a pointer that starts with `start` has been followed from the root, and has met no ambiguous key.
 */
static bool is_known_clear(const struct walk *walk, struct slice start)
{
    for (struct slice rest = buffer_slice(&walk->inspection->clear_pointers); rest.len > 0;) {
        if (slice_starts_with(slice_next(&rest, '\0'), start))
            return true;
    }
    return false;
}

/*
 * Most rules look for a key that the body has nowhere, by a way that other rules share. Nothing can be found
 * then, and an earlier walk may have shown that the way up to that key is free of doubt.
 */
static bool leads_nowhere(const struct walk *walk, const struct step *steps, struct slice pointer)
{
    for (const struct step *step = steps; step < walk->end; step++) {
        if (!step->is_wildcard && !step->selector.is_index &&
            json_index_lacks_key(walk->index, &step->selector.name))
            return is_known_clear(walk, slice_head(pointer, step->at + 1));
    }
    return false;
}

static void note_clear(struct walk *walk, struct slice pointer)
{
    struct buffer *pointers = &walk->inspection->clear_pointers;
    if (pointers->len + pointer.len >= CLEAR_POINTERS_BYTES)
        return;
    buffer_add(pointers, pointer);
    buffer_add_byte(pointers, '\0');
}

static struct obstacle walk_from(struct walk *walk, const struct json_node *start, const struct step *steps,
                                 struct slice pointer)
{
    bool is_root = start && start == walk->index->nodes;
    bool is_needed = start && !(is_root && leads_nowhere(walk, steps, pointer));
    if (is_needed)
        follow(walk, start, steps, false);
    else
        report_missing(walk, false);
    struct obstacle obstacle =
        walk->is_ambiguous ? AMBIGUOUS_KEY : inspection_spend(walk->inspection, pointer.len);
    if (is_root && is_needed && !obstacle.kind)
        note_clear(walk, pointer);
    return obstacle;
}

static struct obstacle walk_pointer(struct walk *walk, struct slice document, struct slice pointer)
{
    struct step few[STEPS_KEPT_INLINE];
    size_t count = 0;
    for (size_t i = 0; i < pointer.len; i++)
        count += pointer.ptr[i] == '/';
    struct step *steps = count <= COUNT_OF(few) ? few : arena_alloc(&walk->arena, count * sizeof *steps);
    if (!steps)
        return NO_MEMORY_TO_INSPECT;
    count = 0;
    for (struct slice rest = pointer; rest.len > 0; count++) {
        size_t at = pointer.len - rest.len;
        steps[count] = step_of(walk, json_pointer_take(&rest));
        steps[count].at = at;
    }
    walk->end = steps + count;
    struct obstacle obstacle =
        walk_from(walk, document.len > 0 ? json_index_find(walk->index, document) : NULL, steps, pointer);
    walk->end = NULL;
    return obstacle;
}

static struct obstacle check_query(struct walk *walk, struct slice pointer)
{
    if (walk->inspection->request->query.len == 0)
        return NO_OBSTACLE;
    json_pointer_unescape(json_pointer_take(&pointer), &walk->text);
    return inspection_check_query(walk->inspection, buffer_slice(&walk->text));
}

struct obstacle json_field_visit(struct inspection *inspection, struct slice document, struct slice pointer,
                                 struct field_visitor *visitor)
{
    struct walk walk = { .inspection = inspection,
                         .index = &inspection->json,
                         .visitor = visitor,
                         .text.cap = inspection->limit + BUFFER_DEFAULT_CAP };
    struct obstacle obstacle = check_query(&walk, pointer);
    if (!obstacle.kind)
        obstacle = walk_pointer(&walk, document, pointer);
    arena_free(&walk.arena);
    buffer_free(&walk.text);
    return obstacle;
}
