#include "swap_edit.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/json.h"
#include "keygate/keys/capture.h"
#include "keygate/keys/sigv4.h"

#include <stdlib.h>

#define UNREADABLE \
    REFUSE(UNINSPECTABLE_BODY, "the body may hold a key, and is compressed, malformed or ambiguous")
#define FOREIGN REFUSE(FOREIGN_CREDENTIAL, "it carries a key that is not this sandbox's placeholder")
#define REPEATED REFUSE(BAD_REQUEST, "a key's place is repeated or misspelled")

struct planner {
    const struct swap_input *input;
    struct swap *swap;
    struct buffer decoded, login;
    bool repeated;
    bool saw_stray;          /* some value ended like a placeholder, and was not a permitted credential's */
    uint64_t captured;       /* the token whose placeholder was last found, or 0 */
    char minted[MINTED_LEN]; /* the end of the value that was last looked up */
    const struct credential *owner; /* the permitted credential whose placeholder that is, or NULL */
};

static const struct place authorization = { .kind = PLACE_HEADER,
                                            .name = { "Authorization", sizeof "Authorization" - 1 } };

static enum edited_part part_of(const struct place *place)
{
    if (place->kind == PLACE_HEADER || place->kind == PLACE_COOKIE)
        return EDIT_FIELD;
    return place->kind == PLACE_QUERY || place->kind == PLACE_PATH ? EDIT_TARGET : EDIT_BODY;
}

static void keep(struct slice *text, char **room)
{
    if (text->len > 0)
        memcpy(*room, text->ptr, text->len);
    text->ptr = *room;
    *room += text->len;
}

/* At one spot, an empty value is filled first, and then come additions, the newest first. */
static bool comes_before(const struct swap_edit *planned, const struct swap_edit *added)
{
    return planned->span.ptr == added->span.ptr ? planned->lead.len == 0
                                                : (uintptr_t)planned->span.ptr < (uintptr_t)added->span.ptr;
}

size_t swap_find_use(const struct swap *swap, const char *credential, uint64_t captured)
{
    size_t use = 0;
    while (use < swap->count &&
           (strcmp(swap->credentials[use], credential) != 0 || swap->captured[use] != captured))
        use++;
    return use;
}

static bool has_edit_at(const struct swap *swap, const char *spot)
{
    const struct swap_edit *edit = swap->edits;
    while (edit && edit->span.ptr != spot)
        edit = edit->next;
    return edit != NULL;
}

static struct refusal add_use(struct swap *swap, const struct credential *credential, uint64_t captured,
                              size_t *use)
{
    *use = swap_find_use(swap, credential->name, captured);
    if (*use == SWAP_USES_MAX ||
        !slice_to_string(slice_of(credential->name), swap->credentials[*use], NAME_SIZE))
        return REFUSE(BAD_REQUEST, "it uses too many credentials at once");
    swap->captured[*use] = captured;
    swap->count += *use == swap->count;
    swap->is_fetched |= credential_is_fetched(credential);
    swap->signs |= credential->type == TYPE_AWS;
    return NO_REFUSAL;
}

static struct refusal add_edit(struct swap *swap, const struct credential *credential,
                               struct swap_edit *planned)
{
    struct refusal refusal = add_use(swap, credential, planned->captured, &planned->use);
    if (refusal.code)
        return refusal;

    const struct frame *frame = &planned->frame;
    struct swap_edit *edit = malloc(sizeof *edit + planned->lead.len + planned->tail.len + frame->scheme.len +
                                    frame->before.len + frame->after.len);
    if (!edit)
        return OUT_OF_MEMORY;
    *edit = *planned;
    char *room = edit->text;
    keep(&edit->lead, &room);
    keep(&edit->tail, &room);
    keep(&edit->frame.scheme, &room);
    keep(&edit->frame.before, &room);
    keep(&edit->frame.after, &room);

    struct swap_edit **link = &swap->edits;
    while (*link && comes_before(*link, edit))
        link = &(*link)->next;
    edit->next = *link;
    *link = edit;
    return NO_REFUSAL;
}

/* Whether the plan already covers what `draft` would. */
static bool is_planned(const struct swap *swap, const struct swap_edit *planned)
{
    for (const struct swap_edit *edit = swap->edits; edit; edit = edit->next) {
        if (edit->part == planned->part && edit->span.ptr == planned->span.ptr &&
            slice_equal_nocase(edit->lead, planned->lead))
            return true;
    }
    return false;
}

static bool was_looked_up(const struct planner *planner, struct slice key)
{
    return slice_ends_with(key, (struct slice){ planner->minted, MINTED_LEN });
}

/* Deriving a placeholder is slow. A value is one credential's at most, and nearly always a permitted one's.
 */
static bool is_placeholder_of(struct planner *planner, const struct credential *credential, struct slice key)
{
    const struct swap_input *input = planner->input;
    if (key.len < MINTED_LEN)
        return false;
    if (!was_looked_up(planner, key)) {
        memcpy(planner->minted, key.ptr + key.len - MINTED_LEN, MINTED_LEN);
        planner->owner = NULL;
        for (size_t i = 0; i < input->permitted.count && !planner->owner; i++) {
            if (credential_has_placeholder(input->permitted.items[i], input->identity, key))
                planner->owner = input->permitted.items[i];
        }
    }
    if (!planner->owner)
        return credential_has_placeholder(credential, input->identity, key);
    return credential == planner->owner &&
           slice_equal(slice_head(key, key.len - MINTED_LEN), slice_of(credential->prefix));
}

/* Whether a key that has just been looked up ends like a placeholder, though not a permitted credential's. */
static bool is_stray(const struct planner *planner, struct slice key, struct slice *minted)
{
    if (planner->owner && was_looked_up(planner, key))
        return false;
    return minted_find(slice_from(key, key.len - size_min(key.len, MINTED_LEN)), minted) ==
           MINTED_PLACEHOLDER;
}

static void note_stranger(struct planner *planner, struct slice key)
{
    struct slice minted;
    if (!is_stray(planner, key, &minted))
        return;
    planner->saw_stray = true;
    if (!slice_starts_with(minted, slice_of(planner->input->identity->code)))
        memcpy(planner->swap->stranger, minted.ptr, SANDBOX_CODE_LEN);
}

static bool is_placeholder(struct planner *planner, const struct credential *credential, struct slice key)
{
    const struct swap_input *input = planner->input;
    planner->captured = 0;
    if (!credential_is_captured(credential))
        return is_placeholder_of(planner, credential, key);

    if (credential->shown_claims.count > 0)
        key = capture_without_claims(key);
    const struct captured *captured = input->captured && slice_skip(&key, slice_of(credential->prefix))
                                          ? captured_by_placeholder(input->captured, key)
                                          : NULL;
    if (captured && strcmp(captured->credential, credential->name) == 0)
        planner->captured = captured->id;
    return planner->captured != 0;
}

/* The frame borrows from the planner, until the next call. */
static bool holds_placeholder(struct planner *planner, const struct credential *credential,
                              struct slice value, enum escaping escaping, struct frame *frame)
{
    if (value.len < MINTED_LEN || value.len > HEAD_MAX)
        return false;
    if (escaping != ESCAPING_NONE) {
        buffer_truncate(&planner->decoded, 0);
        escaping_decode(escaping, value, &planner->decoded);
        value = buffer_slice(&planner->decoded);
    }
    struct framing framings[FRAMINGS_MAX] = { 0 };
    struct sigv4_claim claim;
    size_t count = credential->type == TYPE_AWS ? sigv4_read_claim(value, &claim)
                                                : frame_read(value, &planner->login, framings);
    if (count > 0 && credential->type == TYPE_AWS)
        framings[0].key = claim.key_id;
    for (size_t i = 0; i < count; i++) {
        *frame = framings[i].frame;
        if (is_placeholder(planner, credential, framings[i].key))
            return true;
        note_stranger(planner, framings[i].key);
    }
    return false;
}

static bool is_asterisk(char c)
{
    return c == '*';
}

static bool has_place(const struct credential *credential, const struct place *wanted)
{
    for (size_t i = 0; i < credential->places.count; i++) {
        const struct place *place = &credential->places.items[i];
        if (place->kind == wanted->kind && slice_equal(place->name, wanted->name))
            return true;
    }
    return false;
}

/*
 * A link in a response, such as to a next page, may have had its key scrubbed. The mask then stands for the
 * key, if the request may use just one that goes in that place.
 */
static bool holds_mask(struct planner *planner, const struct credential *credential,
                       const struct place *place, const struct swap_edit *planned)
{
    struct credentials permitted = planner->input->permitted;
    if (planned->part != EDIT_TARGET || !credentials_contain(permitted, credential))
        return false;
    for (size_t i = 0; i < permitted.count; i++) {
        if (permitted.items[i] != credential && has_place(permitted.items[i], place))
            return false;
    }
    buffer_truncate(&planner->decoded, 0);
    escaping_decode(planned->escaping, planned->span, &planner->decoded);
    return planner->decoded.len >= SECRET_MASKED_MIN &&
           slice_all(buffer_slice(&planner->decoded), is_asterisk);
}

static struct refusal check_granted(const struct swap_input *input, const struct credential *credential)
{
    const struct request *request = input->request;
    if (!request->origin.tls)
        return REFUSE(CREDENTIAL_NOT_ALLOWED, "it holds a placeholder, and keys travel only over TLS");
    if (!credential_is_bound(credential, &request->origin))
        return REFUSE(CREDENTIAL_NOT_ALLOWED,
                      "it holds the placeholder of a key that may not go to this host");
    if (credential_is_captured(credential)
            ? method_echoes(request->method) || method_echoes(request->method_override)
            : !credentials_contain(input->permitted, credential))
        return REFUSE(CREDENTIAL_NOT_ALLOWED,
                      "it holds the placeholder of a key that this request may not use");
    return NO_REFUSAL;
}

static bool differs_from_template(const struct credential *credential, const struct frame *frame)
{
    return !credential->adds || !slice_equal(frame->before, credential->added_frame.before) ||
           !slice_equal(frame->after, credential->added_frame.after);
}

static struct refusal plan_place(struct planner *planner, const struct credential *credential,
                                 const struct place *place, bool guards)
{
    const struct swap_input *input = planner->input;
    struct sightings seen;
    if (part_of(place) == EDIT_BODY && !guards)
        return NO_REFUSAL;
    if (!place_find(place, input->request, input->body, &seen))
        return UNREADABLE;
    planner->repeated |= guards && seen.count > 1;

    for (size_t i = 0; i < size_min(seen.count, SIGHTINGS_MAX); i++) {
        struct swap_edit planned = { .part = part_of(place),
                                     .span = seen.items[i].value,
                                     .escaping = seen.escaping };
        if (!holds_mask(planner, credential, place, &planned)) {
            if (!holds_placeholder(planner, credential, planned.span, planned.escaping, &planned.frame))
                continue;
            planned.captured = planner->captured;
        }
        struct refusal refusal =
            place->renews && !(input->capturing && strcmp(input->capturing->name, credential->name) == 0)
                ? REFUSE(CREDENTIAL_NOT_ALLOWED,
                         "it may ask for new tokens, and no rule would capture them here")
                : check_granted(input, credential);
        if (refusal.code)
            return slice_to_string(slice_of(credential->name), planner->swap->refused, NAME_SIZE)
                       ? refusal
                       : OUT_OF_MEMORY;
        if (!credential->allows_foreign && frame_hides_key(&planned.frame) &&
            differs_from_template(credential, &planned.frame))
            return FOREIGN;
        if (seen.count == 1 && seen.items[0].exact && !is_planned(planner->swap, &planned))
            return add_edit(planner->swap, credential, &planned);
    }
    return NO_REFUSAL;
}

/* A placeholder outside its own places is harmless, and is left as it is. */
static bool is_foreign(struct planner *planner, const struct place *place, struct slice value,
                       enum escaping escaping)
{
    if (value.len == 0 ||
        is_planned(planner->swap, &(struct swap_edit){ .part = part_of(place), .span = value }))
        return false;
    struct credentials known = planner->input->known;
    struct frame frame;
    for (size_t i = 0; i < known.count; i++) {
        if (holds_placeholder(planner, known.items[i], value, escaping, &frame))
            return frame_hides_key(&frame);
    }
    return true;
}

static struct refusal check_places(struct planner *planner, const struct place *places, size_t count)
{
    for (const struct place *place = places; count-- > 0; place++) {
        struct sightings seen;
        if (!place_find(place, planner->input->request, planner->input->body, &seen))
            return UNREADABLE;
        planner->repeated |= seen.count > SIGHTINGS_MAX;
        for (size_t i = 0; i < size_min(seen.count, SIGHTINGS_MAX); i++) {
            if (is_foreign(planner, place, seen.items[i].value, seen.escaping))
                return FOREIGN;
        }
    }
    return NO_REFUSAL;
}

static struct refusal check_foreign(struct planner *planner, const struct credential *credential)
{
    if (credential->allows_foreign || !credential_guards(credential, &planner->input->request->origin))
        return NO_REFUSAL;
    struct refusal refusal = check_places(planner, &authorization, 1);
    if (!refusal.code)
        refusal = check_places(planner, credential->places.items, credential->places.count);
    if (!refusal.code)
        refusal = check_places(planner, credential->foreign_places.items, credential->foreign_places.count);
    return refusal;
}

/* Drafts a new header, parameter or member, whose lead is written to `lead`. False if there is nowhere for
 * it. */
static bool draft_addition(const struct planner *planner, const struct place *place, const char *opening,
                           struct buffer *lead, struct swap_edit *planned)
{
    const struct swap_input *input = planner->input;
    const struct request *request = input->request;
    if (place->kind == PLACE_HEADER) {
        planned->part = EDIT_NEW_FIELD;
        buffer_add(lead, place->name);
    } else if (place->kind == PLACE_JSON && opening) {
        struct slice rest = slice_from(input->body, (size_t)(opening - input->body.ptr));
        struct slice step = place->name;
        for (struct slice outer; slice_take_until(&step, '/', &outer);)
            continue;
        struct buffer name = { 0 };
        json_pointer_unescape(step, &name);
        json_quote(buffer_slice(&name), lead);
        buffer_add_text(lead, ":\"");
        lead->failed |= name.failed;
        buffer_free(&name);
        planned->span.ptr = opening;
        planned->escaping = ESCAPING_JSON;
        bool is_last =
            slice_starts_with(json_skip_space(rest), SLICE("}")) && !has_edit_at(planner->swap, opening);
        planned->tail = is_last ? SLICE("\"") : SLICE("\",");
    } else if (place->kind == PLACE_QUERY || opening) {
        planned->span.ptr = opening ? opening : request->target.ptr + request->target.len;
        buffer_add_byte(lead, '&'); /* swap_apply() makes the first in a target a question mark */
        percent_encode(place->name, "", lead);
        buffer_add_byte(lead, '=');
    }
    planned->lead = buffer_slice(lead);
    return lead->len > 0 || lead->failed;
}

static struct refusal plan_addition(struct planner *planner, const struct credential *credential)
{
    const struct place *place = &credential->places.items[0];
    struct sightings seen;
    if (!place_find(place, planner->input->request, planner->input->body, &seen))
        return UNREADABLE;
    struct swap_edit planned = { .part = part_of(place),
                                 .frame = credential->added_frame,
                                 .escaping = seen.escaping };
    struct buffer lead = { 0 };
    bool empty;
    if (seen.count > 0) {
        planned.span = seen.items[0].value;
        empty = planned.span.len == 0 && seen.items[0].exact;
    } else {
        empty = draft_addition(planner, place, seen.opening, &lead, &planned);
    }

    struct refusal refusal = lead.failed ? OUT_OF_MEMORY : NO_REFUSAL;
    if (!refusal.code && empty && !is_planned(planner->swap, &planned))
        refusal = add_edit(planner->swap, credential, &planned);
    buffer_free(&lead);
    return refusal;
}

/* Whether the place holds a placeholder that the request may not use, or something like one. */
static bool shows_stray(struct planner *planner, const struct shared_place *shared)
{
    struct sightings seen;
    struct frame frame;
    if (!place_find(shared->place, planner->input->request, SLICE(""), &seen))
        return true;
    /* No placeholder is that of a credential with no name, so every key in a value is looked up and noted. */
    const struct credential nameless = { .name = "", .prefix = "", .type = shared->type };
    for (size_t i = 0; i < size_min(seen.count, SIGHTINGS_MAX); i++)
        holds_placeholder(planner, &nameless, seen.items[i].value, seen.escaping, &frame);
    return planner->saw_stray;
}

/*
 * A credential for another host matters only if its placeholder stands in one of its places. So where there
 * are many of those, each kind of place is looked at once.
 */
static struct credentials worth_trying(struct planner *planner)
{
    const struct swap_input *input = planner->input;
    if (!input->index)
        return input->known;
    struct credentials near = credentials_near(input->index, &input->request->origin.host);
    if (input->known.count <= near.count + input->index->places.count)
        return input->known;

    for (size_t i = 0; i < input->index->places.count; i++) {
        if (shows_stray(planner, &input->index->places.items[i]))
            return input->known;
    }
    return near;
}

/* A key that a message may need counts as used from the handshake on, so it is logged, limited and cut. */
static struct refusal plan_for_messages(struct planner *planner, const struct credential *credential)
{
    const struct request *request = planner->input->request;
    size_t use;
    if (!request->wants_websocket || !credential_is_bound(credential, &request->origin))
        return NO_REFUSAL;
    for (size_t i = 0; i < credential->places.count; i++) {
        if (credential->places.items[i].kind == PLACE_MESSAGE)
            return add_use(planner->swap, credential, 0, &use);
    }
    return NO_REFUSAL;
}

static struct refusal plan_placeholders(struct planner *planner)
{
    const struct swap_input *input = planner->input;
    struct refusal refusal = NO_REFUSAL;
    struct credentials tried = worth_trying(planner);
    for (size_t i = 0; i < tried.count; i++) {
        const struct credential *credential = tried.items[i];
        bool guards = credential_guards(credential, &input->request->origin);
        for (size_t j = 0; j < credential->places.count && !refusal.code; j++)
            refusal = plan_place(planner, credential, &credential->places.items[j], guards);
    }
    for (size_t i = 0; i < tried.count && !refusal.code; i++)
        refusal = check_foreign(planner, tried.items[i]);
    return !refusal.code && planner->repeated ? REPEATED : refusal;
}

/* The policy lets a rule name only one for a host. */
static struct refusal plan_certificate(struct planner *planner)
{
    const struct credential *credential = credentials_find_certificate(planner->input->permitted);
    size_t use;
    if (!credential)
        return NO_REFUSAL;
    struct refusal refusal = add_use(planner->swap, credential, 0, &use);
    planner->swap->presents_certificate = !refusal.code;
    return refusal;
}

const char *swap_certificate(const struct swap *swap)
{
    return swap->presents_certificate ? swap->credentials[swap->count - 1] : NULL;
}

static struct refusal plan(struct planner *planner)
{
    const struct swap_input *input = planner->input;
    struct refusal refusal = plan_placeholders(planner);
    for (size_t i = 0; i < input->permitted.count && !refusal.code; i++) {
        if (input->permitted.items[i]->adds)
            refusal = plan_addition(planner, input->permitted.items[i]);
        if (!refusal.code)
            refusal = plan_for_messages(planner, input->permitted.items[i]);
    }
    if (!refusal.code && planner->swap->signs)
        refusal = planner->swap->count > 1
                      ? REFUSE(BAD_REQUEST, "a request that is signed for AWS can carry no other key")
                      : sigv4_check(input->request);
    return refusal.code ? refusal : plan_certificate(planner);
}

struct refusal swap_plan(const struct swap_input *input, struct swap *swap)
{
    struct planner planner = { .input = input, .swap = swap };
    struct refusal refusal = plan(&planner);
    buffer_free(&planner.decoded);
    buffer_free(&planner.login);
    return refusal;
}

/* With no head to look in, only the places in messages are found. */
struct refusal swap_plan_message(const struct swap_input *input, struct swap *swap)
{
    struct request headless = { .method = input->request->method,
                                .origin = input->request->origin,
                                .wants_websocket = true };
    struct swap_input message = *input;
    message.request = &headless;
    struct planner planner = { .input = &message, .swap = swap };
    struct refusal refusal = plan_placeholders(&planner);
    buffer_free(&planner.decoded);
    buffer_free(&planner.login);
    return refusal;
}

void swap_free(struct swap *swap)
{
    while (swap->edits) {
        struct swap_edit *edit = swap->edits;
        swap->edits = edit->next;
        free(edit);
    }
    swap->count = 0;
    swap->is_fetched = swap->signs = swap->presents_certificate = false;
}
