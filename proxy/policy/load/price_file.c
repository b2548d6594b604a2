/* `prices = FILE`, in the format of LiteLLM's model_prices_and_context_window.json. */
#include "loader.h"

#include "keygate/base/charset.h"
#include "keygate/base/view.h"
#include "keygate/os/file.h"

#include <stdio.h>

enum { PRICE_FILE_MAX = 32 * 1024 * 1024 };

#define INPUT "input_cost_per_token"
#define OUTPUT "output_cost_per_token"
#define CACHED "cache_read_input_token_cost"
#define WRITTEN "cache_creation_input_token_cost"

/* Leaves `*price` as it is if the member is absent. False if it is there, and is no price. */
static bool read_member(const json_t *entry, const char *name, struct slice ending, uint64_t *price)
{
    char key[128];
    snprintf(key, sizeof key, "%s%.*s", name, SLICE_ARG(ending));
    const json_t *member = json_object_get(entry, key);
    double trillionths = json_number_value(member) * 1e12 + 0.5;
    if (!member || json_is_null(member))
        return true;
    if (!json_is_number(member) || trillionths < 0 || trillionths > (double)TOKEN_PRICE_MAX)
        return false;
    *price = (uint64_t)trillionths;
    return true;
}

static bool read_prices(const json_t *entry, struct slice ending, struct token_prices *prices)
{
    if (!read_member(entry, INPUT, ending, &prices->input) ||
        !read_member(entry, OUTPUT, ending, &prices->output))
        return false;
    prices->cached = prices->written = prices->input;
    return read_member(entry, CACHED, ending, &prices->cached) &&
           read_member(entry, WRITTEN, ending, &prices->written);
}

/* Long calls have members such as input_cost_per_token_above_200k_tokens. */
static bool read_long_prices(json_t *entry, struct price *price)
{
    const char *key;
    const json_t *member;
    json_object_foreach(entry, key, member) {
        struct slice ending = slice_of(key);
        uint64_t thousands;
        if (!slice_skip(&ending, SLICE(INPUT)))
            continue;
        struct slice rest = ending;
        if (!slice_skip(&rest, SLICE("_above_")) ||
            !slice_to_number(slice_take_while(&rest, ascii_is_digit), UINT32_MAX, &thousands) ||
            !slice_equal(rest, SLICE("k_tokens")))
            continue;
        price->long_from = thousands * 1000;
        price->long_call = price->usual;
        return read_prices(entry, ending, &price->long_call);
    }
    return true;
}

static uint64_t read_limit(const json_t *entry, const char *key)
{
    double tokens = json_number_value(json_object_get(entry, key));
    return tokens >= 1 && tokens <= UINT32_MAX ? (uint64_t)tokens : 0;
}

/* A model that is priced by the picture or the second may be listed with tokens for free, or with no price
 * for its output. */
static bool is_priced_by_token(json_t *entry)
{
    const char *key;
    const json_t *member;
    if (!json_is_number(json_object_get(entry, OUTPUT)) && !text_is(entry, "mode", "embedding"))
        return false;
    if (json_number_value(json_object_get(entry, INPUT)) > 0)
        return true;
    json_object_foreach(entry, key, member) {
        if (strstr(key, "cost") && strcmp(key, OUTPUT) != 0 && json_number_value(member) > 0)
            return false;
    }
    return json_is_number(json_object_get(entry, INPUT));
}

static uint64_t dearness(const struct price *price)
{
    return price->usual.input + price->usual.output;
}

/* Of several providers' prices for one name, the highest stands. */
static void list_price(struct loader *loader, struct slice name, const struct price *price)
{
    struct table *table = &loader_policy(loader)->listed_prices;
    struct table_entry *entry = table_find(table, name);
    struct listed_price *listed =
        entry ? CONTAINER_OF(entry, struct listed_price, entry) : arena_alloc(loader->arena, sizeof *listed);
    if (listed && !entry)
        table_add(table, &listed->entry, slice_of(arena_string(loader->arena, name)));
    if (listed && (!entry || dearness(price) > dearness(&listed->price)))
        listed->price = *price;
}

/* A name such as gemini/gemini-2.5-pro starts with its provider, which requests leave out. */
static void read_models(struct loader *loader, const char *path, json_t *models)
{
    const char *key;
    json_t *entry;
    json_object_foreach(models, key, entry) {
        struct price price = { .max_input = read_limit(entry, "max_input_tokens"),
                               .max_output = read_limit(entry, "max_output_tokens") };
        struct slice name = slice_of(key), provider;
        if (!read_prices(entry, SLICE(""), &price.usual) || !read_long_prices(entry, &price)) {
            diagnostics_warn(loader->diagnostics, loader->at,
                             "%s: the price of '%s' is not a number from 0 to 1, so it is left out", path,
                             key);
            continue;
        }
        if (!is_priced_by_token(entry))
            continue;
        list_price(loader, name, &price);
        if (slice_take_until(&name, '/', &provider) && !json_object_get(models, name.ptr))
            list_price(loader, name, &price);
    }
}

void read_price_file(struct loader *loader, struct slice value, void *field)
{
    struct buffer bytes = { .cap = PRICE_FILE_MAX }, text = { .cap = PRICE_FILE_MAX };
    struct error error;
    json_error_t fault;
    json_t *models = NULL;
    read_path(loader, value, field);
    const char *path = *(const char **)field;
    if (!path)
        return;
    if (!file_read(path, &bytes, &error))
        LOADER_ERROR(loader, "%s", error.text);
    else if (!text_file_decode(buffer_slice(&bytes), &text, &error))
        LOADER_ERROR(loader, "%s: %s", path, error.text);
    else if (!(models = json_loadb(buffer_slice(&text).ptr, text.len, 0, &fault)))
        LOADER_ERROR(loader, "%s is not JSON: %s, on line %d", path, fault.text, fault.line);
    read_models(loader, path, models);
    if (models && loader_policy(loader)->listed_prices.count == 0)
        LOADER_ERROR(loader,
                     "%s has no model with an " INPUT " and an " OUTPUT "; it should be in LiteLLM's format",
                     path);
    json_decref(models);
    buffer_free(&bytes);
    buffer_free(&text);
}
