/* What a git push, an MCP call and a GraphQL request do. */
#include "builder.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/operations.h"

enum { NAMES_SHOWN_MAX = 600, SHORT_ID = 12 };

static void show_command(struct builder *builder, const struct git_command *command)
{
    enum git_change change = command->change;
    struct buffer line = { 0 };
    buffer_add_text(&line, change == GIT_CREATES ? "Create " : change == GIT_UPDATES ? "Update " : "Delete ");
    buffer_add(&line, command->ref);
    if (change == GIT_UPDATES)
        buffer_printf(&line, " from %.*s", SLICE_ARG(slice_head(command->old, SHORT_ID)));
    if (change != GIT_DELETES)
        buffer_printf(&line, " %s %.*s", change == GIT_CREATES ? "at" : "to",
                      SLICE_ARG(slice_head(command->new, SHORT_ID)));
    passage_add(&builder->content, buffer_slice(&line), NAME_SHOWN_MAX);
    builder->failed |= line.failed;
    buffer_free(&line);
}

static void write_push_impact(const size_t counts[GIT_CHANGES], struct buffer *impact)
{
    static const char *const verbs[] = { "creates", "updates", "deletes" };
    size_t told = 0;
    buffer_add_text(impact, "A git push that");
    for (size_t i = 0; i < GIT_CHANGES; i++) {
        if (counts[i] > 0)
            buffer_printf(impact, "%s %s %zu ref%s", told++ > 0 ? " and" : "", verbs[i], counts[i],
                          counts[i] == 1 ? "" : "s");
    }
    buffer_add_text(impact, told > 0 ? "." : " changes no ref.");
    buffer_add_text(impact,
                    counts[GIT_UPDATES] > 0 ? " An update may be forced, and so discard commits." : "");
}

bool builder_describe_push(struct builder *builder, struct buffer *impact)
{
    struct slice names, rest;
    if (!git_type_is_push(builder->request) || !git_path_is_push(builder->request->path))
        return false;
    struct obstacle obstacle = inspection_operations(&builder->inspection, PROTOCOL_GIT, &names);
    if (obstacle.kind || (obstacle = inspection_content_so_far(&builder->inspection, &rest)).kind) {
        builder_warn(builder, "The refs of this push cannot be read: %s.",
                     obstacle.cause ? obstacle.cause : "it is incomplete");
        return false;
    }
    size_t counts[GIT_CHANGES] = { 0 };
    for (struct git_command command; git_take_command(&rest, &command); counts[command.change]++)
        show_command(builder, &command);
    for (struct slice options = buffer_slice(&builder->inspection.push.options); options.len > 0;)
        passage_add_labelled(&builder->content, SLICE("Option"), slice_next(&options, '\0'), NAME_SHOWN_MAX);
    if (counts[GIT_CREATES] + counts[GIT_UPDATES] > 0)
        passage_add(&builder->content, SLICE("The commits themselves are not shown."), CONTENT_MAX);
    write_push_impact(counts, impact);
    return true;
}

/* The names go into the content too, since a rule's own `impact` replaces this sentence. */
static void tell_operations(struct builder *builder, struct slice label, struct slice names,
                            struct buffer *impact)
{
    struct passage list = { .room = NAMES_SHOWN_MAX, .separator = ", " };
    while (names.len > 0)
        passage_add(&list, slice_next(&names, '\0'), NAME_SHOWN_MAX);
    struct slice text = passage_finish(&list);
    passage_add_labelled(&builder->content, label, text, CONTENT_MAX);
    buffer_printf(impact, "%.*s. ", SLICE_ARG(text));
    builder->content.is_cut |= list.is_cut;
    builder->impact.is_cut |= list.is_cut && !(builder->rule && builder->rule->briefing.impact);
    builder->failed |= list.text.failed;
    buffer_free(&list.text);
}

/* As in conditions, a pointer starts at the arguments unless it starts with /params/. */
static void point_at_arguments(struct datum *datum, bool is_batch)
{
    if (is_batch)
        json_pointer_take(&datum->pointer);
    struct slice inside = datum->pointer;
    if (slice_skip(&inside, SLICE("/params/arguments")) && slice_starts_with(inside, SLICE("/"))) {
        datum->alias = inside;
        slice_skip(&datum->label, SLICE("params.arguments."));
    } else if (!slice_starts_with(datum->pointer, SLICE("/params/"))) {
        datum->is_shown = slice_equal(datum->pointer, SLICE("/jsonrpc")) ||
                          slice_equal(datum->pointer, SLICE("/id")) ||
                          slice_equal(datum->pointer, SLICE("/method"));
        datum->pointer = SLICE("");
    }
}

bool builder_describe_mcp(struct builder *builder, struct buffer *impact)
{
    struct slice names;
    if (inspection_operations(&builder->inspection, PROTOCOL_MCP, &names).kind || names.len == 0)
        return false;
    bool is_batch = builder->inspection.mcp.is_batch, calls = builder->inspection.mcp.calls > 0;
    for (size_t i = 0; i < builder->data.count; i++) {
        struct datum *datum = &builder->data.items[i];
        if (!datum->is_in_query)
            point_at_arguments(datum, is_batch);
        datum->is_shown |= calls && !is_batch && slice_equal(datum->pointer, SLICE("/params/name"));
    }
    buffer_add_text(impact, calls ? "Calls the MCP tool " : "Sends the MCP message ");
    tell_operations(builder, calls ? SLICE("MCP tool") : SLICE("MCP"), names, impact);
    return true;
}

bool builder_describe_graphql(struct builder *builder, struct buffer *impact)
{
    struct slice names;
    struct obstacle obstacle = inspection_operations(&builder->inspection, PROTOCOL_GRAPHQL, &names);
    if (obstacle.kind && slice_has_nocase(builder->request->path, SLICE("graphql")))
        builder_warn(builder, "Its GraphQL operations cannot be read: %s.",
                     obstacle.cause ? obstacle.cause : "it is incomplete");
    if (obstacle.kind || names.len == 0)
        return false;
    buffer_add_text(impact, "Runs the GraphQL ");
    tell_operations(builder, SLICE("GraphQL"), names, impact);
    return true;
}
