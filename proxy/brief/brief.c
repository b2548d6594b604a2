/* Puts a brief together: what the rule asks for, and what can be derived where it asks for nothing. */
#include "builder.h"

#include "keygate/inspect/media.h"
#include "keygate/inspect/text.h"

enum { UNSHOWN_NAMES_MAX = 300 };

static void read_request(struct draft *draft)
{
    const struct request *request = draft->request;
    if (request->method_override.len > 0)
        draft_warn(draft, "The request asks the server to run it as %.*s, not as %.*s.",
                   SLICE_ARG(request->method_override), SLICE_ARG(request->method));
    if (request->wants_websocket)
        draft_warn(draft, "This opens a WebSocket, whose messages will pass unseen.");
    if (inspection_content(&draft->inspection, &draft->body).kind) {
        draft->body = SLICE("");
        draft_warn(draft, "The body cannot be read: it is too large, or is not compressed as it says.");
    }
    if (draft->body.len > 0 &&
        (media_of(request->fields) == MEDIA_AMBIGUOUS || !media_extends_ascii(request->fields)))
        draft_warn(draft, "The body's type or charset is unclear, so the server may read it differently.");
    draft_read_data(draft);
}

static void show_body(struct draft *draft)
{
    size_t len = draft->body.len ? draft->body.len : draft->inspection.received.len;
    if (len == 0 || draft->has_fields)
        return;
    if (draft->body.len > 0 && text_is_plain(draft->body)) {
        passage_add(&draft->content, draft->body, CONTENT_MAX);
        return;
    }
    struct buffer note = { 0 };
    buffer_printf(&note, "(%zu bytes that cannot be shown as text)", len);
    passage_add(&draft->content, buffer_slice(&note), CONTENT_MAX);
    if (draft->body.len > 0)
        draft_warn(draft, "The body is not UTF-8 text, so it is not shown.");
    draft->failed |= note.failed;
    buffer_free(&note);
}

static void write_effect(struct draft *draft, struct buffer *out)
{
    const char *host = draft_host(draft);
    if (draft->effect == EFFECT_READ)
        buffer_printf(out, "Reads from %s, which sees all that is sent.", host);
    else if (draft->effect == EFFECT_DRAFT)
        buffer_printf(out, "Saves a draft at %s, which can still be changed or discarded.", host);
    else if (draft->effect != EFFECT_IRREVERSIBLE)
        buffer_printf(out, "Submits this to %s, where others may see it or act on it.", host);
    else if (slice_equal(draft->request->method, SLICE("DELETE")))
        buffer_printf(out, "Deletes something at %s. That cannot be undone.", host);
    else
        buffer_printf(out, "Makes a change at %s that cannot be undone.", host);
}

/* A field that the rule does not name may matter more than those that it does. */
static void warn_of_unshown(struct draft *draft)
{
    struct passage names = { .room = UNSHOWN_NAMES_MAX, .separator = ", " };
    for (size_t i = 0; i < draft->data.count; i++) {
        if (!draft->data.items[i].is_shown)
            passage_add(&names, draft->data.items[i].label, UNSHOWN_NAMES_MAX / 4);
    }
    struct slice text = passage_finish(&names);
    if (names.items > 0)
        draft_warn(draft, "The request also has fields that are not shown: %.*s.", SLICE_ARG(text));
    draft->failed |= names.text.failed;
    buffer_free(&names.text);
}

/* What was never read may belong in any of the three. */
static void tell_of_more_data(struct draft *draft)
{
    draft_warn(draft, "The request has too many fields to read, and later ones may overrule those shown.");
    passage_end_early(&draft->content, "more fields");
}

static void compose(struct draft *draft, const struct briefing *briefing)
{
    struct buffer impact = { 0 };
    /* MCP comes first, since it changes where pointers lead. */
    bool is_call = !draft->is_too_dense &&
                   (draft_describe_mcp(draft, &impact) || draft_describe_graphql(draft, &impact));
    draft_write_audience(draft, &briefing->audience);
    bool has_content = draft_write_content(draft, &briefing->content);
    bool is_described = draft_describe_push(draft, &impact) || draft_describe_mail(draft, &impact);
    if (is_call && is_described)
        draft_warn(draft, "The body can be read as two kinds of request. Both are shown.");
    if (!has_content)
        draft_show_rest(draft);
    if (!is_described) {
        show_body(draft);
        write_effect(draft, &impact);
    }
    if (draft->audience.items == 0)
        passage_add(&draft->audience, slice_of(draft_host(draft)), AUDIENCE_MAX);
    if (!draft_write_impact(draft, briefing->impact))
        passage_add(&draft->impact, buffer_slice(&impact), IMPACT_MAX);
    warn_of_unshown(draft);
    if (draft->has_more_data)
        tell_of_more_data(draft);
    draft->failed |= impact.failed;
    buffer_free(&impact);
}

static void put_passage(struct draft *draft, json_t *brief, const char *name, struct passage *passage)
{
    struct slice text = passage_finish(passage);
    draft->failed |= json_object_set_new(brief, name, json_stringn(text.ptr, text.len)) != 0;
    draft->failed |= passage->text.failed;
    if (passage->is_cut)
        draft_note_cut(draft, name);
    buffer_free(&passage->text);
}

json_t *brief_new(const struct rule *rule, enum effect effect, const struct request *request,
                  struct slice body, size_t limit)
{
    static const struct briefing derived;
    struct draft draft = { .rule = rule,
                           .effect = effect,
                           .request = request,
                           .audience = { .room = AUDIENCE_MAX, .separator = ", " },
                           .content = { .room = CONTENT_MAX, .separator = "\n" },
                           .impact = { .room = IMPACT_MAX, .separator = " " },
                           .cut = json_array(),
                           .warnings = json_array() };
    brief_inspect(&draft.inspection, request, body, limit);
    read_request(&draft);
    compose(&draft, rule ? &rule->briefing : &derived);

    json_t *brief = json_object();
    put_passage(&draft, brief, "audience", &draft.audience);
    put_passage(&draft, brief, "content", &draft.content);
    put_passage(&draft, brief, "impact", &draft.impact);
    draft.failed |= json_object_set_new(brief, "cut", draft.cut) != 0;
    draft.failed |= json_object_set_new(brief, "warnings", draft.warnings) != 0;
    draft.failed |= draft.mail && json_object_set_new(brief, "mail", draft.mail) != 0;
    if (draft.failed || draft.arena.failed) {
        json_decref(brief);
        brief = NULL;
    }
    inspection_free(&draft.inspection);
    arena_free(&draft.arena);
    return brief;
}
