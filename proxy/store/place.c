#include "keygate/store/place.h"

#include "keygate/base/encoding.h"
#include "keygate/os/intake.h"

#include <openssl/rand.h>

enum { KEY_TEXT_MAX = 4096 };

bool store_place_find(struct store_place *place, const struct home *home, const struct policy *policy,
                      struct error *error)
{
    struct file_path path = home_file(home, HOME_PLACE);
    *place = (struct store_place){ .home = home };
    if (!policy && !file_exists(path.text))
        return true;
    if (!policy) {
        struct buffer text = { .sensitive = true };
        struct diagnostics ignored = { 0 };
        if (file_read(path.text, &text, error) &&
            !(place->remembered = policy_compile(home->policy.text, buffer_slice(&text), &ignored)))
            error_format(error, "the policy is invalid, and so is %s, which says where the store is",
                         path.text);
        diagnostics_free(&ignored);
        buffer_free(&text);
        policy = place->remembered;
    }
    if (policy)
        place->settings = policy->settings.store;
    return policy != NULL;
}

void store_place_free(struct store_place *place)
{
    policy_free(place->remembered);
}

bool store_place_remember(const struct store_place *place, struct error *error)
{
    const struct store_settings *settings = &place->settings;
    struct file_path path = home_file(place->home, HOME_PLACE);
    if (!settings->url && !settings->master_key_line)
        return file_remove(path.text, error);
    struct buffer text = { .sensitive = true };
    buffer_add_text(&text,
                    "; Where the store is while the policy is invalid. keygate writes this.\n[proxy]\n");
    if (settings->url)
        buffer_printf(&text, "store = \"%s\"\nlease = %dms\n", settings->url, (int)settings->lease);
    if (settings->master_key_line)
        buffer_printf(&text,
                      strchr(settings->master_key_line, '"') ? "master_key = %s\n" : "master_key = \"%s\"\n",
                      settings->master_key_line);
    bool ok = (!text.failed || FAIL(error, "out of memory")) &&
              file_replace(path.text, buffer_slice(&text), 0600, error);
    buffer_free(&text);
    return ok;
}

bool master_key_parse(struct slice text, const char *name, struct digest *key, struct error *error)
{
    struct buffer bytes = { .sensitive = true };
    bool ok = (base64_decode(slice_first_line(text), &bytes) && bytes.len == DIGEST_SIZE) ||
              FAIL(error, "%s is not a master key: 32 bytes in base64", name);
    if (ok)
        memcpy(key->bytes, bytes.data, DIGEST_SIZE);
    buffer_free(&bytes);
    return ok;
}

static bool run_command(const struct sourcing *sourcing, struct buffer *out, struct error *error)
{
    static const atomic_bool never = false;
    struct arena arena = { 0 };
    struct strings words = { 0 };
    for (size_t i = 0; i <= sourcing->words.count; i++)
        ARENA_PUSH(&arena, &words, i < sourcing->words.count ? sourcing->words.items[i] : NULL);
    bool ok = (!arena.failed || FAIL(error, "out of memory")) &&
              intake_command(&(struct intake){ sourcing->timeout, &never, out }, words.items,
                             sourcing->folder, error);
    arena_free(&arena);
    return ok;
}

bool master_key_read_file(const char *path, struct digest *key, struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = KEY_TEXT_MAX };
    bool ok = file_read(path, &text, error) && master_key_parse(buffer_slice(&text), path, key, error);
    buffer_free(&text);
    return ok;
}

bool master_key_read(const struct store_place *place, struct digest *key, struct error *error)
{
    const struct sourcing *sourcing = &place->settings.master_key;
    const char *name = sourcing->from == FROM_FILE ? sourcing->words.items[0] : HOME_MASTER_KEY;
    if (sourcing->from != FROM_COMMAND)
        return master_key_read_file(home_file(place->home, name).text, key, error);
    struct buffer text = { .sensitive = true, .cap = KEY_TEXT_MAX };
    bool ok = run_command(sourcing, &text, error) &&
              master_key_parse(buffer_slice(&text), "what 'master_key' prints", key, error);
    buffer_free(&text);
    return ok;
}

bool key_file_create(const char *path, const char *prefix, struct digest *key, struct error *error)
{
    struct buffer text = { .sensitive = true };
    if (RAND_priv_bytes((unsigned char *)key->bytes, DIGEST_SIZE) != 1)
        return FAIL(error, "there is no randomness");
    buffer_add_text(&text, prefix);
    base64_encode(digest_slice(key), &text);
    buffer_add_byte(&text, '\n');
    bool ok = (!text.failed || FAIL(error, "out of memory")) &&
              file_replace(path, buffer_slice(&text), 0600, error);
    buffer_free(&text);
    return ok;
}
