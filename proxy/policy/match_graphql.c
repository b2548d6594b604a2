/* The conditions on a GraphQL request's nested fields, arguments and ids. */
#include "match.h"

#include "keygate/inspect/graphql_fields.h"
#include "keygate/inspect/search.h"

enum { ID_PATHS_MAX = 4096, EFFORT_EACH_PATTERN = 8, EFFORT_EACH_ID = 2048 };

struct judge {
    struct graphql_visitor visitor;
    const struct graphql_scope *scope;
    const struct facts *facts;
    uint64_t id_scope; /* an id is known only under the conditions and values that it was learned with */
    struct buffer scalars;
    /* Paths in the response, each between newlines: of the ids to learn, and of what could pass for them. */
    struct buffer id_paths, other_paths;
    struct match match;
};

static bool fits(struct judge *judge, struct slice pattern, struct slice text)
{
    bool is_plain = !slice_has(pattern, '*');
    judge->facts->body->memo.effort += EFFORT_EACH_PATTERN + (is_plain ? 0 : 4 * pattern.len * text.len);
    return is_plain ? slice_equal(pattern, text)
                    : inspection_effort_left(judge->facts->body) > 0 && glob_match_value(pattern, text);
}

static bool fits_any(struct judge *judge, struct strings patterns, struct slice text)
{
    for (size_t i = 0; i < patterns.count; i++) {
        if (fits(judge, slice_of(patterns.items[i]), text))
            return true;
    }
    return false;
}

/* `pattern` is TYPE.FIELD. */
static bool names_field(struct judge *judge, struct slice pattern, const struct graphql_field *field)
{
    return slice_equal(slice_next(&pattern, '.'), field->parent) && fits(judge, pattern, field->name);
}

static bool any_names_field(struct judge *judge, struct strings patterns, const struct graphql_field *field)
{
    for (size_t i = 0; i < patterns.count; i++) {
        if (names_field(judge, slice_of(patterns.items[i]), field))
            return true;
    }
    return false;
}

/* Always false. The culprit is TYPE.FIELD, and then the argument if there is one. */
static bool refuse(struct judge *judge, enum mismatch key, size_t line, const struct graphql_field *field,
                   struct slice argument)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "%.*s.%.*s%s%.*s", SLICE_ARG(field->parent), SLICE_ARG(field->name),
                  argument.len > 0 ? " " : "", SLICE_ARG(argument));
    judge->match =
        (struct match){ .mismatch = key,
                        .culprit = culprit_keep(judge->facts->body, key, line, buffer_slice(&text)) };
    buffer_free(&text);
    return false;
}

static bool find_step(struct judge *judge, const struct graphql_field *field, struct slice *type)
{
    if (!field->has_selections && slice_equal(field->name, SLICE("__typename")))
        return true;
    for (size_t i = 0; i < judge->scope->steps.count; i++) {
        const struct graphql_step *step = &judge->scope->steps.items[i];
        *type = step->type;
        if (field->has_selections == (step->type.len > 0) && slice_equal(step->parent, field->parent) &&
            fits_any(judge, step->names, field->name))
            return true;
    }
    return refuse(judge, MISMATCH_GRAPHQL_FIELD, 0, field, SLICE(""));
}

static size_t count_slashes(struct slice text)
{
    size_t count = 0;
    for (struct slice before; slice_take_until(&text, '/', &before);)
        count++;
    return count;
}

/* As in a path, only `**` crosses a slash. */
static bool value_is_listed(struct judge *judge, struct strings patterns, struct slice value)
{
    struct room room;
    for (size_t i = 0; i < patterns.count; i++) {
        struct slice pattern = fill_text(slice_of(patterns.items[i]), judge->facts->values, &room);
        bool spans = slice_find(pattern, SLICE("**")) < pattern.len;
        if (fits(judge, pattern, value) && (spans || count_slashes(pattern) == count_slashes(value)))
            return true;
    }
    return false;
}

enum finding { FOUND_NONE, FOUND_LISTED, FOUND_OTHER };

/* FOUND_LISTED if the argument has exactly one value, which can be read. */
static enum finding find_only_value(struct judge *judge, struct slice path, struct slice *text)
{
    enum finding finding = FOUND_NONE;
    struct graphql_scalar scalar;
    for (struct slice rest = buffer_slice(&judge->scalars); graphql_take_scalar(&rest, &scalar);) {
        if (!slice_equal(scalar.path, path))
            continue;
        if (finding != FOUND_NONE || scalar.kind == SCALAR_UNREAD)
            return FOUND_OTHER;
        finding = FOUND_LISTED;
        *text = scalar.text;
    }
    return finding;
}

/* Each item of a list is one value. */
static enum finding judge_values(struct judge *judge, const struct field_condition *condition)
{
    enum finding finding = FOUND_NONE;
    struct graphql_scalar scalar;
    for (struct slice rest = buffer_slice(&judge->scalars); graphql_take_scalar(&rest, &scalar);) {
        if (!slice_skip(&scalar.path, condition->field) || (scalar.path.len > 0 && scalar.path.ptr[0] != '.'))
            continue;
        if (scalar.path.len > 0 || scalar.kind == SCALAR_UNREAD ||
            !value_is_listed(judge, condition->patterns, scalar.text))
            return FOUND_OTHER;
        finding = FOUND_LISTED;
    }
    return finding;
}

/* For `a/b`: the values of both, with a slash between them. */
static enum finding judge_joined(struct judge *judge, const struct field_condition *condition)
{
    struct buffer joined = { 0 };
    size_t parts = 0, found = 0, missing = 0;
    for (struct slice rest = condition->field, text; rest.len > 0; parts++) {
        enum finding finding = find_only_value(judge, slice_next(&rest, '/'), &text);
        missing += finding == FOUND_NONE;
        if (finding != FOUND_LISTED || text.len == 0 || slice_has(text, '/'))
            continue;
        buffer_add_text(&joined, found++ > 0 ? "/" : "");
        buffer_add(&joined, text);
    }
    bool is_listed = found == parts && !joined.failed &&
                     value_is_listed(judge, condition->patterns, buffer_slice(&joined));
    buffer_free(&joined);
    if (missing == parts)
        return FOUND_NONE;
    return is_listed ? FOUND_LISTED : FOUND_OTHER;
}

/* For `a:qualifier` and `a keys`, where the argument is the text of a search. */
static enum finding judge_search(struct judge *judge, const struct field_condition *condition)
{
    struct slice wanted = condition->field;
    struct search_cursor cursor = { 0 };
    enum finding finding = find_only_value(judge, slice_next(&wanted, ':'), &cursor.rest);
    if (finding != FOUND_LISTED)
        return finding;
    judge->facts->body->memo.effort += cursor.rest.len * EFFORT_EACH_VALUE;
    bool is_bound = condition->is_about_keys;
    for (struct search_qualifier qualifier; search_next(&cursor, &qualifier);) {
        if (!condition->is_about_keys && !slice_equal_nocase(qualifier.name, wanted))
            continue;
        if (!value_is_listed(judge, condition->patterns,
                             condition->is_about_keys ? qualifier.name : qualifier.value))
            return FOUND_OTHER;
        is_bound |= qualifier.is_binding && slice_equal(qualifier.name, wanted);
    }
    if (cursor.is_doubtful)
        return FOUND_OTHER;
    return is_bound ? FOUND_LISTED : FOUND_NONE;
}

static enum finding judge_argument(struct judge *judge, const struct field_condition *condition)
{
    judge->facts->body->memo.effort += judge->scalars.len;
    if (condition->is_about_keys || slice_has(condition->field, ':'))
        return judge_search(judge, condition);
    return slice_has(condition->field, '/') ? judge_joined(judge, condition) : judge_values(judge, condition);
}

static struct slice last_name(struct slice path, char separator)
{
    for (struct slice before; slice_take_until(&path, separator, &before);)
        continue;
    return path;
}

/* A request that waited for a person passed this before it was stored, maybe on another node or before a
 * restart. */
static bool is_known(struct judge *judge, const struct graphql_scalar *id)
{
    const struct facts *facts = judge->facts;
    if (inspection_spend(facts->body, EFFORT_EACH_ID + 8 * id->text.len).kind || id->kind != SCALAR_TEXT)
        return false;
    return facts->approval == APPROVAL_WHOLE ||
           known_ids_have(facts->known_ids, judge->id_scope, &facts->body->request->origin, id->text);
}

/* A field that names no object at all could mean any. `is_named` says that another condition has found one.
 */
static bool judge_ids(struct judge *judge, const struct graphql_field *field, bool is_named)
{
    struct graphql_scalar scalar;
    for (struct slice rest = buffer_slice(&judge->scalars); graphql_take_scalar(&rest, &scalar);) {
        if (scalar.kind == SCALAR_BOOLEAN ||
            fits_any(judge, judge->scope->plain_arguments, last_name(scalar.path, '.')))
            continue;
        if (!is_known(judge, &scalar))
            return refuse(judge, MISMATCH_GRAPHQL_ID, 0, field, scalar.path);
        is_named = true;
    }
    return is_named || refuse(judge, MISMATCH_GRAPHQL_ID, 0, field, SLICE(""));
}

static bool read_arguments(struct judge *judge, const struct graphql_field *field)
{
    buffer_truncate(&judge->scalars, 0);
    struct obstacle obstacle = graphql_read_arguments(judge->facts->body, field, &judge->scalars);
    if (obstacle.kind)
        judge->match = match_obstructed(obstacle);
    return !obstacle.kind;
}

static bool judge_arguments(struct judge *judge, const struct graphql_field *field)
{
    const struct graphql_scope *scope = judge->scope;
    bool takes_ids = any_names_field(judge, scope->id_takers, field), are_read = takes_ids, is_named = false;
    if (takes_ids && !read_arguments(judge, field))
        return false;
    for (size_t i = 0; i < scope->arguments.count; i++) {
        const struct field_condition *condition = &scope->arguments.items[i].condition;
        if (!names_field(judge, scope->arguments.items[i].field, field))
            continue;
        if (!are_read && !read_arguments(judge, field))
            return false;
        are_read = true;
        enum finding finding = judge_argument(judge, condition);
        if (finding == FOUND_OTHER || (finding == FOUND_NONE && condition->test == FIELD_IN))
            return refuse(judge, MISMATCH_GRAPHQL_ARGUMENT, i, field, SLICE(""));
        is_named |= finding == FOUND_LISTED;
    }
    return !takes_ids || judge_ids(judge, field, is_named);
}

static bool lists_path(struct slice paths, struct slice path)
{
    while (paths.len > 0) {
        if (slice_equal(slice_next(&paths, '\n'), path))
            return true;
    }
    return false;
}

static void add_path(struct judge *judge, struct buffer *paths, struct slice path)
{
    judge->facts->body->memo.effort += paths->len;
    if (!lists_path(buffer_slice(paths), path))
        buffer_printf(paths, "%s%.*s\n", paths->len == 0 ? "\n" : "", SLICE_ARG(path));
}

/* Under two type conditions, or by an alias, another field can take the place of an id in the response. */
static void note_path(struct judge *judge, const struct graphql_field *field)
{
    struct slice key = last_name(field->path, '/');
    judge->facts->body->memo.effort += field->path.len;
    if (!field->is_aliased && any_names_field(judge, judge->scope->id_givers, field)) {
        add_path(judge, &judge->id_paths, field->path);
        return;
    }
    for (size_t i = 0; i < judge->scope->id_givers.count; i++) {
        if (fits(judge, last_name(slice_of(judge->scope->id_givers.items[i]), '.'), key))
            add_path(judge, &judge->other_paths, field->path);
    }
}

static bool judge_field(struct graphql_visitor *visitor, const struct graphql_field *field,
                        struct slice *type)
{
    struct judge *judge = CONTAINER_OF(visitor, struct judge, visitor);
    if (!find_step(judge, field, type) || !judge_arguments(judge, field))
        return false;
    if (field->is_in_sole_operation && !field->has_selections)
        note_path(judge, field);
    return true;
}

/* If there were too many to tell apart, no id is learned. */
static void keep_id_paths(struct judge *judge)
{
    struct inspection *body = judge->facts->body;
    if (judge->id_paths.failed || judge->other_paths.failed || body->graphql.id_paths.len > 0)
        return;
    body->graphql.scope = judge->id_scope;
    for (struct slice rest = buffer_slice(&judge->id_paths); rest.len > 0;) {
        struct slice path = slice_next(&rest, '\n');
        if (path.len > 0 && !lists_path(buffer_slice(&judge->other_paths), path))
            add_path(judge, &body->graphql.id_paths, path);
    }
}

static uint64_t id_scope_of(const struct graphql_scope *scope, struct slice values)
{
    uint64_t bits = 0;
    if (values.len > 0)
        memcpy(&bits, hmac(&(struct digest){ 0 }, "values", values).bytes, sizeof bits);
    return scope->fingerprint ^ bits;
}

struct match scope_match(const struct graphql_scope *scope, const struct facts *facts)
{
    struct judge judge = { .visitor.visit = judge_field,
                           .scope = scope,
                           .facts = facts,
                           .id_scope = id_scope_of(scope, facts->values),
                           .id_paths.cap = ID_PATHS_MAX,
                           .other_paths.cap = ID_PATHS_MAX };
    struct obstacle obstacle = graphql_visit_fields(facts->body, &judge.visitor);
    if (obstacle.kind)
        judge.match = match_obstructed(obstacle);
    if (!judge.match.mismatch)
        keep_id_paths(&judge);
    buffer_free(&judge.scalars);
    buffer_free(&judge.id_paths);
    buffer_free(&judge.other_paths);
    return judge.match;
}

struct alias_search {
    struct graphql_visitor visitor;
    struct inspection *body;
    struct slice masked;
    bool is_found;
};

static bool seek_alias(struct graphql_visitor *visitor, const struct graphql_field *field, struct slice *type)
{
    struct alias_search *search = CONTAINER_OF(visitor, struct alias_search, visitor);
    (void)type;
    if (!field->is_aliased)
        return true;
    search->body->memo.effort += search->masked.len;
    for (struct slice rest = search->masked; rest.len > 0 && !search->is_found;) {
        struct slice listed = slice_next(&rest, '\n');
        search->is_found = slice_equal(slice_next(&listed, '?'), field->name);
    }
    return !search->is_found;
}

struct match masked_alias_match(struct slice masked, struct inspection *body)
{
    struct alias_search search = { { .visit = seek_alias, .ignores_place = true }, body, masked, false };
    struct obstacle obstacle = graphql_visit_fields(body, &search.visitor);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    return search.is_found ? MATCHES : DIFFERS_IN(MASK);
}
