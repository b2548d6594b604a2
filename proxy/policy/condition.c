/* The table of conditions, a rule's list of them, and what several kinds share. */
#include "condition.h"

#include "keygate/base/hmac.h"

static const char *const keys_by_id[] = {
#define X(NAME, key) [MISMATCH_##NAME] = #key,
    CONDITIONS(X, X)
#undef X
};

static const struct condition_kind *const kinds[] = {
#define X(NAME, key) &key##_condition,
    CONDITIONS(SKIP_CONDITION, X)
#undef X
};

const char *mismatch_key(enum mismatch mismatch)
{
    return keys_by_id[mismatch];
}

enum mismatch mismatch_of_key(const char *key)
{
    for (size_t id = MISMATCH_NONE + 1; id < COUNT_OF(keys_by_id); id++) {
        if (strcmp(keys_by_id[id], key) == 0)
            return (enum mismatch)id;
    }
    return MISMATCH_NONE;
}

const struct condition_kind *condition_kind_at(size_t index)
{
    return index < COUNT_OF(kinds) ? kinds[index] : NULL;
}

const struct condition_kind *condition_kind_of(enum mismatch id)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i]->id == id)
            return kinds[i];
    }
    return NULL;
}

static struct condition *find(const struct rule *rule, const struct condition_kind *kind)
{
    for (size_t i = 0; i < rule->conditions.count; i++) {
        if (rule->conditions.items[i].kind == kind)
            return &rule->conditions.items[i];
    }
    return NULL;
}

const void *rule_condition(const struct rule *rule, const struct condition_kind *kind)
{
    const struct condition *condition = find(rule, kind);
    return condition ? condition->data : NULL;
}

static bool is_tried_before(const struct condition_kind *one, const struct condition_kind *other)
{
    return one->reads == other->reads ? one->id < other->id : one->reads < other->reads;
}

void *rule_add_condition(struct loader *loader, struct rule *rule, const struct condition_kind *kind)
{
    const struct condition *existing = find(rule, kind);
    if (existing)
        return existing->data;
    struct condition added = { kind, arena_alloc(loader->arena, kind->size) };
    if (!added.data)
        return NULL;
    size_t at = rule->conditions.count;
    ARENA_PUSH(loader->arena, &rule->conditions, added);
    if (rule->conditions.count == at)
        return NULL;
    struct condition *items = rule->conditions.items;
    for (; at > 0 && is_tried_before(kind, items[at - 1].kind); at--)
        items[at] = items[at - 1];
    items[at] = added;
    rule->reads |= kind->reads;
    return added.data;
}

void rule_remove_condition(struct rule *rule, const struct condition_kind *kind)
{
    size_t kept = 0;
    rule->reads = 0;
    for (size_t i = 0; i < rule->conditions.count; i++) {
        struct condition condition = rule->conditions.items[i];
        if (condition.kind == kind)
            continue;
        rule->conditions.items[kept++] = condition;
        rule->reads |= condition.kind->reads;
    }
    rule->conditions.count = kept;
}

static const struct key *keys_at(size_t index)
{
    return index < COUNT_OF(kinds) ? kinds[index]->keys : NULL;
}

static void read_entry(struct loader *loader, const struct ini_entry *entry, void *rule)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct key *key = keys_find(kinds[i]->keys, entry->key);
        void *data = key ? rule_add_condition(loader, rule, kinds[i]) : NULL;
        if (data)
            loader_read_entry(loader, key, loader->section, entry, data);
    }
}

const struct kind_keys condition_keys = { keys_at, read_entry };

void rule_describe_condition(const struct rule *rule, const struct condition_kind *kind, struct buffer *out)
{
    const void *data = rule_condition(rule, kind);
    if (!data)
        return;
    buffer_printf(out, "%s=", mismatch_key(kind->id));
    kind->describe(data, out);
    buffer_add_byte(out, '\0');
}

uint64_t loader_fingerprint(struct loader *loader, struct buffer *text)
{
    struct digest digest = hmac(&(struct digest){ { 0 } }, "conditions", buffer_slice(text));
    loader->arena->failed |= text->failed;
    buffer_free(text);
    uint64_t bits;
    memcpy(&bits, digest.bytes, sizeof bits);
    return bits | 1;
}

static uint64_t fingerprint_body(struct loader *loader, const struct rule *rule)
{
    struct buffer text = { .cap = SIZE_MAX };
    buffer_add_text(&text, decision_forwards(rule->action) ? "forwards " : "holds back ");
    for (size_t i = 0; i < rule->conditions.count; i++) {
        const struct condition_kind *kind = rule->conditions.items[i].kind;
        if (kind->reads == READS_BODY)
            rule_describe_condition(rule, kind, &text);
    }
    return loader_fingerprint(loader, &text);
}

/* It goes by the table and not by the rule's list, which a `finish` may change. */
void rule_finish_conditions(struct loader *loader, struct rule *rule)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct condition *condition = find(rule, kinds[i]);
        if (condition && kinds[i]->finish)
            kinds[i]->finish(loader, rule, condition->data);
    }
    if (rule_reads_body(rule))
        rule->body.fingerprint = fingerprint_body(loader, rule);
}

void loader_require_geo(struct loader *loader, const struct rule *rule)
{
    if (loader_policy(loader)->settings.geo.count == 0)
        LOADER_ERROR(loader,
                     "rule '%s' has 'country' or 'asn', which need a database: set 'geo' under [proxy]",
                     rule->name);
}

void read_pattern(struct loader *loader, struct slice value, void *field)
{
    if (value.len > GLOB_MAX)
        LOADER_ERROR(loader, "a pattern has at most %d bytes", GLOB_MAX);
    else
        read_texts(loader, loader_compile_variables(loader, value, TEXT_DELIMITER), field);
}

bool patterns_match(struct strings patterns, struct slice text, bool ignore_case, struct slice values)
{
    struct room room;
    for (size_t i = 0; i < patterns.count; i++) {
        struct slice pattern = fill_text(slice_of(patterns.items[i]), values, &room);
        if (ignore_case ? glob_match_value_nocase(pattern, text) : glob_match_value(pattern, text))
            return true;
    }
    return false;
}

void describe_patterns(const void *patterns, struct buffer *out)
{
    const struct strings *list = patterns;
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s\n", list->items[i]);
    buffer_add_byte(out, '\0');
}

struct match match_real_body(const void *data, const struct rule *rule, const struct subject *subject)
{
    (void)data;
    (void)rule;
    return subject->facts->body->is_supposed ? DIFFERS_IN(BODY) : MATCHES;
}

struct culprit culprit_keep(struct inspection *body, enum mismatch key, size_t line, struct slice value)
{
    struct culprit culprit = { (uint8_t)key, value.len <= CULPRIT_MAX ? (uint8_t)value.len : 0,
                               (uint16_t)line, (uint32_t)body->culprits.len };
    buffer_add(&body->culprits, slice_head(value, culprit.len));
    return culprit;
}
