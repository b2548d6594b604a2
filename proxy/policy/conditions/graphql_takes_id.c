/*
 * graphql_takes_id, graphql_gives_id and graphql_not_id.
 *
 * An id is opaque, so a request may name only ids that the origin has given this sandbox within the same
 * scope.
 */
#include "policy/graphql_scope.h"

enum { EFFORT_EACH_ID = 2048 };

struct graphql_ids {
    struct strings givers, takers;  /* TYPE.FIELD, as patterns */
    struct strings plain_arguments; /* those of the takers that are no ids */
};

static void read_typed_field(struct loader *loader, struct slice value, void *field)
{
    if (scope_check_typed_field(loader, value))
        read_texts(loader, value, field);
}

static void read_name(struct loader *loader, struct slice value, void *field)
{
    if (scope_is_name_pattern(value))
        read_texts(loader, value, field);
    else
        LOADER_ERROR(loader, "'%.*s' is not the name of an argument", SLICE_ARG(value));
}

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    const struct graphql_ids *ids = data;
    if (ids->plain_arguments.count > 0 && ids->takers.count == 0)
        LOADER_ERROR(loader, "'graphql_not_id' needs 'graphql_takes_id'");
    for (size_t i = 0; i < ids->givers.count; i++)
        scope_check_is_reached(loader, rule, slice_of(ids->givers.items[i]));
    for (size_t i = 0; i < ids->takers.count; i++)
        scope_check_is_reached(loader, rule, slice_of(ids->takers.items[i]));
}

static bool any_names_field(struct scope_walk *walk, struct strings patterns,
                            const struct graphql_field *field)
{
    for (size_t i = 0; i < patterns.count; i++) {
        if (scope_names_field(walk, slice_of(patterns.items[i]), field))
            return true;
    }
    return false;
}

static struct slice last_name(struct slice path, char separator)
{
    for (struct slice before; slice_take_until(&path, separator, &before);)
        continue;
    return path;
}

/* A request that waited for a person passed this before it was stored, maybe on another node or before a
 * restart. */
static bool is_known(struct scope_walk *walk, const struct graphql_scalar *id)
{
    const struct facts *facts = walk->facts;
    if (inspection_spend(facts->body, EFFORT_EACH_ID + 8 * id->text.len).kind || id->kind != SCALAR_TEXT)
        return false;
    return facts->approval == APPROVAL_WHOLE ||
           known_ids_have(facts->known_ids, walk->id_scope, &facts->body->request->origin, id->text);
}

/* A field that names no object at all could mean any. `is_named` says that another condition has found one.
 */
bool scope_judge_ids(struct scope_walk *walk, const struct graphql_field *field, bool is_named)
{
    if (!any_names_field(walk, walk->ids->takers, field))
        return true;
    if (!scope_read_arguments(walk, field))
        return false;
    struct graphql_scalar scalar;
    for (struct slice rest = buffer_slice(&walk->scalars); graphql_take_scalar(&rest, &scalar);) {
        if (scalar.kind == SCALAR_BOOLEAN ||
            scope_fits_any(walk, walk->ids->plain_arguments, last_name(scalar.path, '.')))
            continue;
        if (!is_known(walk, &scalar))
            return scope_refuse(walk, MISMATCH_GRAPHQL_TAKES_ID, 0, field, scalar.path);
        is_named = true;
    }
    return is_named || scope_refuse(walk, MISMATCH_GRAPHQL_TAKES_ID, 0, field, SLICE(""));
}

static bool lists_path(struct slice paths, struct slice path)
{
    while (paths.len > 0) {
        if (slice_equal(slice_next(&paths, '\n'), path))
            return true;
    }
    return false;
}

static void add_path(struct scope_walk *walk, struct buffer *paths, struct slice path)
{
    walk->facts->body->memo.effort += paths->len;
    if (!lists_path(buffer_slice(paths), path))
        buffer_printf(paths, "%s%.*s\n", paths->len == 0 ? "\n" : "", SLICE_ARG(path));
}

/* Under two type conditions, or by an alias, another field can take the place of an id in the response. */
void scope_note_id_path(struct scope_walk *walk, const struct graphql_field *field)
{
    struct slice key = last_name(field->path, '/');
    walk->facts->body->memo.effort += field->path.len;
    if (!walk->ids)
        return;
    if (!field->is_aliased && any_names_field(walk, walk->ids->givers, field)) {
        add_path(walk, &walk->id_paths, field->path);
        return;
    }
    for (size_t i = 0; i < walk->ids->givers.count; i++) {
        if (scope_fits(walk, last_name(slice_of(walk->ids->givers.items[i]), '.'), key))
            add_path(walk, &walk->other_paths, field->path);
    }
}

/* If there were too many to tell apart, no id is learned. */
void scope_keep_id_paths(struct scope_walk *walk)
{
    struct inspection *body = walk->facts->body;
    if (walk->id_paths.failed || walk->other_paths.failed || body->graphql.id_paths.len > 0)
        return;
    body->graphql.scope = walk->id_scope;
    for (struct slice rest = buffer_slice(&walk->id_paths); rest.len > 0;) {
        struct slice path = slice_next(&rest, '\n');
        if (path.len > 0 && !lists_path(buffer_slice(&walk->other_paths), path))
            add_path(walk, &body->graphql.id_paths, path);
    }
}

static void describe(const void *data, struct buffer *out)
{
    const struct graphql_ids *ids = data;
    describe_patterns(&ids->givers, out);
    describe_patterns(&ids->takers, out);
    describe_patterns(&ids->plain_arguments, out);
}

static const char *need(const void *data)
{
    (void)data;
    return "needs there an id that one of this sandbox's recent queries returned: ask for the object's id first";
}

#define AT(member) offsetof(struct graphql_ids, member)

static const struct key keys[] = {
    { "graphql_takes_id", KEY_LIST, read_typed_field, AT(takers), NULL,
      "Fields, as `T.F`, in whose arguments every string and number must be a remembered id. There must be "
      "one, unless a `graphql_argument` line has matched." },
    { "graphql_gives_id", KEY_LIST, read_typed_field, AT(givers), NULL,
      "Fields, as `T.F`, whose values in responses are remembered as ids. The request must have one "
      "operation, and the field no alias." },
    { "graphql_not_id", KEY_LIST, read_name, AT(plain_arguments), NULL,
      "The arguments and input fields that `graphql_takes_id` passes over." },
    { 0 },
};

DEFINE_BODY_CONDITION(GRAPHQL_TAKES_ID, graphql_takes_id, .keys = keys, .size = sizeof(struct graphql_ids),
                      .takes_variables = false, .finish = finish, .match = match_real_body, .need = need,
                      .conclude = NULL, .describe = describe, .write_cause = scope_write_cause);
