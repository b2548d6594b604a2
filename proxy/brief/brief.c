/* Puts a brief together: what the rule asks for, and what can be derived where it asks for nothing. */
#include "builder.h"

#include "keygate/inspect/media.h"
#include "keygate/inspect/text.h"

enum { UNSHOWN_NAMES_MAX = 300 };

static void read_request(struct builder *builder)
{
    const struct request *request = builder->request;
    if (request->method_override.len > 0)
        builder_warn(builder, "The request asks the server to run it as %.*s, not as %.*s.",
                     SLICE_ARG(request->method_override), SLICE_ARG(request->method));
    if (request->wants_websocket)
        builder_warn(builder, "This opens a WebSocket, whose messages will pass unseen.");
    if (inspection_content(&builder->inspection, &builder->body).kind) {
        builder->body = SLICE("");
        builder_warn(builder, "The body cannot be read: it is too large, or is not compressed as it says.");
    }
    if (builder->body.len > 0 &&
        (media_of(request->fields) == MEDIA_AMBIGUOUS || !media_extends_ascii(request->fields)))
        builder_warn(builder,
                     "The body's type or charset is unclear, so the server may read it differently.");
    builder_read_data(builder);
}

static void show_body(struct builder *builder)
{
    size_t len = builder->body.len ? builder->body.len : builder->inspection.received.len;
    if (len == 0 || builder->has_fields)
        return;
    if (builder->body.len > 0 && text_is_plain(builder->body)) {
        passage_add(&builder->content, builder->body, CONTENT_MAX);
        return;
    }
    struct buffer note = { 0 };
    buffer_printf(&note, "(%zu bytes that cannot be shown as text)", len);
    passage_add(&builder->content, buffer_slice(&note), CONTENT_MAX);
    if (builder->body.len > 0)
        builder_warn(builder, "The body is not UTF-8 text, so it is not shown.");
    builder->failed |= note.failed;
    buffer_free(&note);
}

static void write_effect(struct builder *builder, struct buffer *out)
{
    const char *host = builder_host(builder);
    if (builder->effect == EFFECT_READ)
        buffer_printf(out, "Reads from %s, which sees all that is sent.", host);
    else if (builder->effect == EFFECT_DRAFT)
        buffer_printf(out, "Saves a draft at %s, which can still be changed or discarded.", host);
    else if (builder->effect != EFFECT_IRREVERSIBLE)
        buffer_printf(out, "Submits this to %s, where others may see it or act on it.", host);
    else if (slice_equal(builder->request->method, SLICE("DELETE")))
        buffer_printf(out, "Deletes something at %s. That cannot be undone.", host);
    else
        buffer_printf(out, "Makes a change at %s that cannot be undone.", host);
}

/* A field that the rule does not name may matter more than those that it does. */
static void warn_of_unshown(struct builder *builder)
{
    struct passage names = { .room = UNSHOWN_NAMES_MAX, .separator = ", " };
    for (size_t i = 0; i < builder->data.count; i++) {
        if (!builder->data.items[i].is_shown)
            passage_add(&names, builder->data.items[i].label, UNSHOWN_NAMES_MAX / 4);
    }
    struct slice text = passage_finish(&names);
    if (names.items > 0)
        builder_warn(builder, "The request also has fields that are not shown: %.*s.", SLICE_ARG(text));
    builder->failed |= names.text.failed;
    buffer_free(&names.text);
}

/* What was never read may belong in any of the three. */
static void tell_of_more_data(struct builder *builder)
{
    builder_warn(builder,
                 "The request has too many fields to read, and later ones may overrule those shown.");
    passage_end_early(&builder->content, "more fields");
}

static void compose(struct builder *builder, const struct briefing *briefing)
{
    struct buffer impact = { 0 };
    /* MCP comes first, since it changes where pointers lead. */
    bool is_call = !builder->is_too_dense &&
                   (builder_describe_mcp(builder, &impact) || builder_describe_graphql(builder, &impact));
    builder_write_audience(builder, &briefing->audience);
    bool has_content = builder_write_content(builder, &briefing->content);
    bool is_described = builder_describe_push(builder, &impact) || builder_describe_mail(builder, &impact);
    if (is_call && is_described)
        builder_warn(builder, "The body can be read as two kinds of request. Both are shown.");
    if (!has_content)
        builder_show_rest(builder);
    if (!is_described) {
        show_body(builder);
        write_effect(builder, &impact);
    }
    if (builder->audience.items == 0)
        passage_add(&builder->audience, slice_of(builder_host(builder)), AUDIENCE_MAX);
    if (!builder_write_impact(builder, briefing->impact))
        passage_add(&builder->impact, buffer_slice(&impact), IMPACT_MAX);
    warn_of_unshown(builder);
    if (builder->has_more_data)
        tell_of_more_data(builder);
    builder->failed |= impact.failed;
    buffer_free(&impact);
}

static void put_passage(struct builder *builder, json_t *brief, const char *name, struct passage *passage)
{
    struct slice text = passage_finish(passage);
    builder->failed |= json_object_set_new(brief, name, json_stringn(text.ptr, text.len)) != 0;
    builder->failed |= passage->text.failed;
    if (passage->is_cut)
        builder_note_cut(builder, name);
    buffer_free(&passage->text);
}

json_t *brief_new(const struct rule *rule, enum effect effect, const struct request *request,
                  struct slice body, size_t limit)
{
    static const struct briefing derived;
    struct builder builder = { .rule = rule,
                               .effect = effect,
                               .request = request,
                               .audience = { .room = AUDIENCE_MAX, .separator = ", " },
                               .content = { .room = CONTENT_MAX, .separator = "\n" },
                               .impact = { .room = IMPACT_MAX, .separator = " " },
                               .cut = json_array(),
                               .warnings = json_array() };
    brief_inspect(&builder.inspection, request, body, limit);
    read_request(&builder);
    compose(&builder, rule ? &rule->briefing : &derived);

    json_t *brief = json_object();
    put_passage(&builder, brief, "audience", &builder.audience);
    put_passage(&builder, brief, "content", &builder.content);
    put_passage(&builder, brief, "impact", &builder.impact);
    builder.failed |= json_object_set_new(brief, "cut", builder.cut) != 0;
    builder.failed |= json_object_set_new(brief, "warnings", builder.warnings) != 0;
    builder.failed |= builder.mail && json_object_set_new(brief, "mail", builder.mail) != 0;
    if (builder.failed || builder.arena.failed) {
        json_decref(brief);
        brief = NULL;
    }
    inspection_free(&builder.inspection);
    arena_free(&builder.arena);
    return brief;
}
