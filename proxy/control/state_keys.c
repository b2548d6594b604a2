/* The keys that the state holds, or lately did: replacing them, and finding them in text. */
#include "keygate/control/state.h"

#include "keygate/base/invariant.h"
#include "keygate/keys/client_certificate.h"
#include "keygate/net/workers.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <stdlib.h>

enum { RETIRED_EACH_MAX = 1024 };

struct held_keys secret_keys(const struct stored_secret *secret)
{
    struct held_keys keys = { .count = 0 };
    if (secret && secret->record.key && !secret->record.is_material)
        keys.items[keys.count++] = secret->record.key;
    for (size_t i = 0; secret && secret->fetcher.is_used && i < KEY_PARTS; i++) {
        if (secret->fetcher.parts.items[i])
            keys.items[keys.count++] = secret->fetcher.parts.items[i];
    }
    return keys;
}

bool secret_mask_keys(const struct stored_secret *secret, char *text, size_t len)
{
    struct held_keys keys = secret_keys(secret);
    bool found = false;
    for (size_t i = 0; len > 0 && i < keys.count; i++)
        found |= secret_mask_in(keys.items[i], text, len);
    return found;
}

bool secret_is_in(const struct stored_secret *secret, struct buffer *text)
{
    return secret_mask_keys(secret, text->data, text->len) ||
           material_shows_private_key(secret->fetcher.material, buffer_slice(text));
}

bool state_mask_keys(const struct state *state, const char *owner, char *text, size_t len)
{
    bool found = false;
    LIST_EACH(each, &state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(each, struct stored_secret, link);
        if (len == 0 || (secret->record.owner[0] && strcmp(secret->record.owner, owner) != 0))
            continue;
        found |= secret_mask_keys(secret, text, len);
        LIST_EACH(link, &secret->retired)
            found |= secret_mask_in(CONTAINER_OF(link, struct retired_key, secret_link)->key, text, len);
    }
    return found;
}

static void drop_retired(struct state *state, struct retired_key *retired)
{
    list_remove(&retired->link);
    list_remove(&retired->secret_link);
    secret_free(retired->key);
    free(retired);
    state->key_era++;
}

static void make_room(struct state *state, struct stored_secret *secret, const struct secret *key)
{
    LIST_EACH(link, &secret->retired) {
        struct retired_key *retired = CONTAINER_OF(link, struct retired_key, secret_link);
        if (secret_equal(retired->key, key) || secret->retired.count >= RETIRED_EACH_MAX)
            drop_retired(state, retired);
    }
}

void state_retire(struct state *state, struct stored_secret *secret, struct secret *key)
{
    INVARIANT(workers_are_suspended());
    struct retired_key *retired = key ? calloc(1, sizeof *retired) : NULL;
    state->key_era++;
    if (key && !retired)
        notice("there is no memory to go on masking the old key of '%s'", secret->label.text);
    if (!retired) {
        secret_free(key);
        return;
    }
    make_room(state, secret, key);
    *retired = (struct retired_key){ .key = key, .until = clock_since_boot() + DAY };
    list_append(&secret->retired, &retired->secret_link);
    list_append(&state->retired, &retired->link);
}

void state_replace_key(struct state *state, struct stored_secret *secret, struct secret *key)
{
    if (secret->record.is_material)
        secret_free(secret->record.key);
    state_retire(state, secret, secret->record.is_material ? NULL : secret->record.key);
    secret->record.key = key;
}

void state_replace_part(struct state *state, struct stored_secret *secret, enum key_part part,
                        struct secret *key)
{
    struct fetcher *fetcher = &secret->fetcher;
    if (!key && !fetcher->parts.items[part])
        return;
    state_retire(state, secret, fetcher->parts.items[part]);
    fetcher->parts.items[part] = key;
    if (part == PART_SENT) {
        fetcher->serial++;
        fetcher->is_doubted = false;
    }
}

void state_replace_certificate(struct state *state, struct stored_secret *secret,
                               struct client_certificate *certificate)
{
    struct fetcher *fetcher = &secret->fetcher;
    if (!certificate && !fetcher->parts.certificate)
        return;
    INVARIANT(workers_are_suspended());
    client_certificate_free(fetcher->parts.certificate);
    fetcher->parts.certificate = certificate;
    fetcher->serial++;
    fetcher->is_doubted = false;
    if (certificate)
        certificate->id = ++state->key_era;
}

bool state_has_stale_keys(const struct state *state, millis now)
{
    return state->retired.first && CONTAINER_OF(state->retired.first, struct retired_key, link)->until <= now;
}

void state_drop_stale_keys(struct state *state, millis now)
{
    INVARIANT(workers_are_suspended());
    LIST_EACH(link, &state->retired) {
        if (CONTAINER_OF(link, struct retired_key, link)->until <= now)
            drop_retired(state, CONTAINER_OF(link, struct retired_key, link));
    }
}
