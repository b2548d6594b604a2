/* A request that may hold a mail, then a form feed and a person's edit. */
#include "fuzz.h"

#include "../../proxy/brief/html.h"
#include "../../proxy/brief/letter.h"
#include "keygate/brief/brief.h"
#include "keygate/inspect/multipart.h"
#include "keygate/inspect/text.h"

#include <stdlib.h>

static void check_texts(struct slice bytes)
{
    struct buffer *text = scratch(), *shown = scratch(), *words = scratch(), *decoded = scratch();
    text_write_utf8(bytes, text);
    HOLDS(text_is_plain(buffer_slice(text)));
    html_write_text(exact(buffer_slice(text)), shown);
    HOLDS(text_is_plain(buffer_slice(shown)));

    struct slice line = text_trim(text_head(slice_first_line(buffer_slice(text)), 200));
    mime_write_words(line, SLICE("\r\n"), words);
    HOLDS(slice_is_ascii(buffer_slice(words)) && mime_decode_words(buffer_slice(words), decoded));
    SAME(buffer_slice(decoded), line);
}

static void check_parts(struct specimen specimen)
{
    struct multipart parts = multipart_start_any_line_end(specimen.request->fields, specimen.body);
    for (struct part part; multipart_next_part(&parts, &part);)
        HOLDS(lies_within(part.content, specimen.body));
    parts = multipart_start(specimen.request->fields, specimen.body);
    for (struct slice name, content; multipart_next(&parts, &name, &content);)
        HOLDS(lies_within(name, specimen.body) && lies_within(content, specimen.body));
}

/* A rule and a person read a mail with different parsers. The person must see everyone whom the rule saw. */
static void check_letter(struct specimen specimen)
{
    struct envelope envelope;
    struct letter letter = { 0 };
    struct slice judged;
    if (envelope_open(specimen.request->fields, specimen.body, &envelope)) {
        HOLDS(letter_read(envelope.message, INSPECTION_LIMIT, &letter));
        struct buffer *shown = scratch();
        for (size_t i = 0; i < RECIPIENT_KINDS; i++)
            buffer_add(shown, buffer_slice(&letter.recipients[i]));
        HOLDS(utf8_is_valid(buffer_slice(shown)));
        HOLDS(text_is_plain(buffer_slice(&letter.subject)) && text_is_plain(buffer_slice(&letter.text)));
        if (specimen_operations(specimen, PROTOCOL_MAIL, &judged) && !envelope.is_doubtful) {
            while (judged.len > 0)
                HOLDS(slice_has_nocase(buffer_slice(shown), slice_next(&judged, '\0')));
        }
    }
    letter_free(&letter);
    envelope_free(&envelope);
}

static void check_brief(struct specimen specimen)
{
    json_t *brief = brief_new(NULL, EFFECT_SUBMIT, specimen.request, specimen.body, INSPECTION_LIMIT);
    HOLDS(slice_at(brief, "audience").len > 0 && slice_at(brief, "impact").len > 0);
    HOLDS(json_is_string(json_object_get(brief, "content")));
    json_t *read_back = json_loads(kept(json_dumps(brief, 0)), 0, NULL);
    HOLDS(json_equal(brief, read_back));
    json_decref(read_back);
    json_decref(brief);

    struct buffer *text = scratch();
    if (brief_mail_text(specimen.request, specimen.body, INSPECTION_LIMIT, text))
        HOLDS(text_is_plain(buffer_slice(text)));
}

static bool editable_of(struct specimen specimen, struct slice *text)
{
    struct buffer *out = scratch();
    bool ok = brief_editable(specimen.request, specimen.body, INSPECTION_LIMIT, out);
    *text = exact(buffer_slice(out));
    HOLDS(!ok || text_is_plain(*text));
    return ok;
}

static bool apply(struct specimen *specimen, struct slice edit)
{
    struct buffer *body = scratch();
    struct error error;
    bool ok = brief_apply_edit(specimen->request, specimen->body, INSPECTION_LIMIT, edit, body, &error);
    HOLDS(ok || (body->len == 0 && error.text[0]));
    specimen->body = exact(buffer_slice(body));
    return ok;
}

/* Saving a mail's text without touching it must not change who gets it. */
static void check_idle_edit(struct specimen specimen)
{
    struct slice text, before, after;
    bool is_mail = specimen_operations(specimen, PROTOCOL_MAIL, &before);
    if (!editable_of(specimen, &text) || !apply(&specimen, text) || !is_mail)
        return;
    HOLDS(specimen_operations(specimen, PROTOCOL_MAIL, &after));
    for (struct slice rest = after; rest.len > 0;)
        HOLDS(contains(before, slice_next(&rest, '\0')));
    for (struct slice rest = before; rest.len > 0;)
        HOLDS(contains(after, slice_next(&rest, '\0')));
}

void fuzz_mime(struct slice input)
{
    struct specimen specimen;
    if (!specimen_read(take_part(&input, SLICE("\f")), &specimen))
        return;
    check_texts(input.len > 0 ? input : specimen.body);
    check_parts(specimen);
    check_letter(specimen);
    check_brief(specimen);
    if (fields_find(specimen.request->fields, SLICE("content-encoding")))
        return; /* an edit drops it, and so makes another request */
    check_idle_edit(specimen);
    if (input.len > 0 && apply(&specimen, input) && specimen.body.len > 0)
        check_letter(specimen);
}
