/* Planning and applying a swap, and the frames around a key. */
#include "keys.h"

#include "keygate/http/h1.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"
#include "keygate/keys/swap.h"

static const char *const policies[] = {
    "[credential a]\nhost = a.test\nin = header:Authorization, header:X-Key, query:k, path:/bot{}/**\n",
    "[credential a]\nhost = a.test\nin = form:k, json:/a/k\nforeign_in = query:token\n",
    "[credential a]\nhost = a.test\nin = json:/a/k\nadd = {}\n",
    "[credential a]\nhost = a.test\nin = form:k\nadd = Bearer {}\n",
    "[credential a]\nhost = a.test\nin = query:k\nadd = {}\n",
    "[credential a]\nhost = a.test\nadd = Basic ann:{}\n",
};

static bool frames_the_key(enum escaping escaping, struct slice value)
{
    struct buffer *decoded = scratch();
    struct framing framings[FRAMINGS_MAX];
    escaping_decode(escaping, value, decoded);
    size_t count = frame_read(buffer_slice(decoded), scratch(), framings);
    for (size_t i = 0; i < count; i++) {
        if (slice_equal(framings[i].key, SLICE(KEY)))
            return true;
    }
    return false;
}

/* Reads what the origin gets from its bytes. A plan that used the credential must have put the key in a
 * place. */
static void check_sent(const struct credential *credential, const struct request *swapped, struct slice body)
{
    struct buffer *wire = scratch();
    struct h1_request parsed;
    size_t len, found = 0;
    h1_write_request(swapped, wire);
    HOLDS(!h1_scan_head(&(struct h1_scanner){ 0 }, buffer_slice(wire), &len).code && len == wire->len);
    h1_parse_request(buffer_slice(wire), &parsed);
    const struct request *sent = kept(request_new(&parsed.parts, &swapped->origin));
    HOLDS(!sent->refusal.code && sent->length == (int64_t)body.len);

    for (size_t i = 0; i < credential->places.count; i++) {
        const struct place *place = &credential->places.items[i];
        struct sightings sightings;
        HOLDS(place_find(place, sent, place_needs_body(place, sent, body) ? body : SLICE(""), &sightings));
        for (size_t s = 0; s < size_min(sightings.count, SIGHTINGS_MAX); s++)
            found += sightings.items[s].exact && frames_the_key(sightings.escaping, sightings.items[s].value);
    }
    HOLDS(found > 0);
}

static void apply(const struct swap *swap, const struct credential *credential, struct specimen specimen,
                  struct buffer *body)
{
    struct secret *key = secret_new(SLICE(KEY));
    const struct secret *keys[SWAP_USES_MAX] = { key };
    struct swapped swapped;
    struct slice root;
    bool is_held = body->len > 0;
    HOLDS(key && swap->count == 1 && swap_apply(swap, keys, specimen.request, body, &swapped));
    struct slice sent = is_held || body->len > 0 ? buffer_slice(body) : specimen.body;
    check_sent(credential, &swapped.request, sent);
    HOLDS(swapped.request.body_is_keyed || slice_equal(sent, specimen.body));
    if (json_check(specimen.body, &root) && media_of(specimen.request->fields) == MEDIA_JSON)
        HOLDS(json_check(sent, &root));
    buffer_free(&swapped.text);
    secret_free(key);
}

/* A digit that chooses the policy, then a request. */
void check_swap(struct slice input)
{
    static struct policy *compiled[COUNT_OF(policies)];
    size_t which = take_byte(&input) % COUNT_OF(policies);
    if (!compiled[which])
        compiled[which] = policy_of(policies[which]);
    struct credentials known = compiled[which]->credentials;
    struct identity identity = made_up_identity();
    struct minted minted = identity_placeholder(&identity, "a");
    struct buffer *placeholder = scratch(), *body = scratch();
    struct specimen specimen;
    buffer_printf(placeholder, "kg_%s", minted.text);
    if (!specimen_read(expand(input, buffer_string(placeholder)), &specimen))
        return;
    if (credentials_need_body(known, specimen.request, specimen.body))
        buffer_add(body, specimen.body);

    struct swap_input asked = {
        .request = specimen.request, .body = buffer_slice(body), .identity = &identity, .known = known
    };
    struct swap denied = { 0 }, swap = { 0 };
    HOLDS(swap_plan(&asked, &denied).code || denied.count == 0);
    swap_free(&denied);
    if (credential_is_bound(known.items[0], &specimen.request->origin))
        asked.permitted = known;
    if (!swap_plan(&asked, &swap).code && swap.count > 0)
        apply(&swap, known.items[0], specimen, body);
    swap_free(&swap);
}

void check_frames(struct slice input)
{
    struct framing framings[FRAMINGS_MAX], again[FRAMINGS_MAX];
    size_t count = frame_read(input, scratch(), framings);
    for (size_t i = 0; i < count; i++) {
        struct buffer *written = scratch();
        frame_write(&framings[i].frame, framings[i].key, written);
        HOLDS(frame_read(buffer_slice(written), scratch(), again) == count);
        SAME(again[i].key, framings[i].key);
        HOLDS(frame_hides_key(&again[i].frame) == frame_hides_key(&framings[i].frame));
    }
    struct frame frame;
    if (frame_parse_template(input, &frame)) {
        struct buffer *written = scratch();
        frame_write(&frame, SLICE(KEY), written);
        HOLDS(frames_the_key(ESCAPING_NONE, buffer_slice(written)));
    }

    struct buffer *masked = scratch();
    struct identity identity = made_up_identity();
    struct minted token = identity_token(&identity);
    buffer_add(masked, expand(input, token.text));
    if (masked->len > 0)
        minted_mask_in(masked->data, masked->len);
    HOLDS(!contains(buffer_slice(masked), slice_of(token.text)));
}
