/* [price NAME] */
#include "loader.h"

#define UNSTATED UINT64_MAX

/* From dollars for a million tokens. */
static void read_price(struct loader *loader, struct slice value, void *field)
{
    struct slice number = value;
    slice_skip(&number, SLICE("$"));
    if (!decimal_parse(number, 1000000, field) || *(uint64_t *)field > TOKEN_PRICE_MAX)
        LOADER_ERROR(loader, "'%.*s' is not a price in US dollars for a million tokens, such as 3 or 0.25",
                     SLICE_ARG(value));
}

static void read_model(struct loader *loader, struct slice value, void *field)
{
    if (value.len >= MODEL_SIZE)
        LOADER_ERROR(loader, "a model's name has fewer than %d characters", MODEL_SIZE);
    read_texts(loader, value, field);
}

static void *begin_price(struct loader *loader, const char *name)
{
    (void)name;
    struct written_price *written = arena_alloc(loader->arena, sizeof *written);
    if (written) {
        written->price.usual.cached = written->price.usual.written = UNSTATED;
        ARENA_PUSH(loader->arena, &loader_policy(loader)->prices, (const struct written_price *)written);
    }
    return written;
}

static void end_price(struct loader *loader, void *object)
{
    struct written_price *written = object;
    struct token_prices *prices = &written->price.usual;
    if (written->models.count == 0)
        read_texts(loader, loader->section->name, &written->models);
    if (prices->cached == UNSTATED)
        prices->cached = prices->input;
    if (prices->written == UNSTATED)
        prices->written = prices->input;
}

#define AT(member) offsetof(struct written_price, member)

static const struct key keys[] = {
    { "model", KEY_LIST, read_model, AT(models), "the section's name",
      "The models, as requests and responses name them. `*` matches any part of a name." },
    { "input", KEY_REQUIRED_SINGLE, read_price, AT(price.usual.input), NULL, "The price of input." },
    { "output", KEY_REQUIRED_SINGLE, read_price, AT(price.usual.output), NULL,
      "The price of output, thinking included." },
    { "cached", KEY_SINGLE, read_price, AT(price.usual.cached), "as `input`",
      "The price of input that is read from the provider's cache." },
    { "cache_write", KEY_SINGLE, read_price, AT(price.usual.written), "as `input`",
      "The price of input that is written to it." },
    { 0 },
};

const struct section_kind price_section = {
    .name = "price",
    .heading = "[price NAME]",
    .description =
        "What some models cost, in US dollars for a million tokens. The first section that fits a model applies, and otherwise the file under `prices`.",
    .keys = keys,
    .begin = begin_price,
    .end = end_price,
};
