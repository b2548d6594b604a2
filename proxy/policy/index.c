#include "index.h"
#include "fill.h"

enum { DEPTH_MAX = 16, PREFIX_LENGTHS = 129, AFFIX_MAX = 63, SHARED_RULES_MIN = 16 };

/* What an edge between segments is labelled with. It goes in the low bits of the address of the node that it
 * leaves. */
enum way { BY_SEGMENT, BY_START, BY_END, BY_LAST_SEGMENT, WAYS };

struct positions {
    uint32_t *items;
    size_t count;
};

/* Labels are hashed, so two may share a node. That only adds to a shortlist. */
struct edge {
    uint64_t from, label;
};

struct node {
    struct table_entry entry;
    struct edge edge;
    uint64_t
        lengths[WAYS]; /* a bit for each length of label that leaves it; for whole segments, only the first */
    struct positions rules; /* whose pattern ends here, or goes on in a way that the tree does not follow */
    struct positions whole_tree; /* at a host: all of its rules */
};

struct rule_index {
    struct table nodes;
    struct node any_host;
    bool has_prefix_length[PREFIX_LENGTHS], has_ranges, has_wildcards;
    const struct shared_rules *shared; /* a run of the profile's rules that this tree leaves out; or NULL */
    uint32_t shared_at;                /* the position of the first of those */
};

/* Neighbouring positions in a list of rules. */
struct run {
    uint32_t start, count;
};

/* A run of rules that several profiles list, and its tree. */
struct shared_rules {
    struct table_entry entry;
    struct rules rules;
    struct rule_index *tree;
};

/* Where the edges to hosts start. */
enum { FROM_EXACT = 1, FROM_BELOW, FROM_RANGE };

static struct edge edge_to(uint64_t from, struct slice label)
{
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (size_t i = 0; i < label.len; i++)
        hash = (hash ^ (unsigned char)ascii_lower(label.ptr[i])) * 0x100000001b3U;
    return (struct edge){ from, hash };
}

static struct edge edge_to_range(const struct ip *ip, unsigned bits)
{
    struct ip prefix = ip_prefix(*ip, bits);
    return edge_to(FROM_RANGE + bits, (struct slice){ (const char *)prefix.bytes, sizeof prefix.bytes });
}

static struct node *follow(const struct rule_index *index, struct edge edge)
{
    struct table_entry *entry = table_find(&index->nodes, (struct slice){ (const char *)&edge, sizeof edge });
    return entry ? CONTAINER_OF(entry, struct node, entry) : NULL;
}

static struct node *follow_or_add(struct rule_index *index, struct edge edge, struct arena *arena)
{
    struct node *node = follow(index, edge);
    if (!node && (node = arena_alloc(arena, sizeof *node))) {
        node->edge = edge;
        table_add(&index->nodes, &node->entry, (struct slice){ (const char *)&node->edge, sizeof edge });
    }
    return node;
}

static void add_once(struct positions *positions, uint32_t position, struct arena *arena)
{
    if (positions->count == 0 || positions->items[positions->count - 1] != position)
        ARENA_PUSH(arena, positions, position);
}

static struct node *add_step(struct rule_index *index, struct node *node, enum way way, struct slice label,
                             struct arena *arena)
{
    node->lengths[way] |= (uint64_t)1 << (way == BY_START || way == BY_END ? label.len : 0);
    return follow_or_add(index, edge_to((uintptr_t)node | way, label), arena);
}

static struct slice end_of(struct slice text, size_t len)
{
    return slice_from(text, text.len - size_min(len, text.len));
}

/* What follows the last `separator`. */
static struct slice after_last(struct slice text, char separator)
{
    for (struct slice before; slice_take_until(&text, separator, &before);)
        continue;
    return text;
}

/* A segment with a `*` goes by the longer of its literal ends. After a `**`, only a literal last segment
 * counts. A value may have slashes, so a segment with a variable is taken as a `**`. */
static void add_pattern(struct rule_index *index, struct node *node, struct slice pattern, uint32_t position,
                        struct arena *arena)
{
    slice_skip(&pattern, SLICE("/"));
    for (unsigned depth = 0; node && depth < DEPTH_MAX; depth++) {
        struct slice segment = slice_next(&pattern, '/'), last = after_last(pattern, '/');
        struct slice start = slice_head(segment, slice_find(segment, SLICE("*"))),
                     end = after_last(segment, '*');
        bool spans = slice_equal(segment, SLICE("**")) || slice_has(segment, PATH_DELIMITER);
        if (spans && last.len > 0 && !slice_has(last, '*') && !slice_has(last, PATH_DELIMITER))
            node = add_step(index, node, BY_LAST_SEGMENT, last, arena);
        if (spans || segment.len == 0)
            break;
        node = start.len == segment.len ? add_step(index, node, BY_SEGMENT, segment, arena)
               : start.len >= end.len   ? add_step(index, node, BY_START, slice_head(start, AFFIX_MAX), arena)
                                        : add_step(index, node, BY_END, end_of(end, AFFIX_MAX), arena);
    }
    if (node)
        add_once(&node->rules, position, arena);
}

static struct node *add_host(struct rule_index *index, const struct host_pattern *host, struct arena *arena)
{
    if (host->kind == HOST_ANY)
        return &index->any_host;
    if (host->kind == HOST_RANGE) {
        index->has_ranges = index->has_prefix_length[host->range.bits] = true;
        return follow_or_add(index, edge_to_range(&host->range.ip, host->range.bits), arena);
    }
    index->has_wildcards |= host->kind == HOST_BELOW;
    return follow_or_add(
        index, edge_to(host->kind == HOST_EXACT ? FROM_EXACT : FROM_BELOW, slice_of(host->name)), arena);
}

static void add_rule(struct rule_index *index, struct node *host, const struct rule *rule, uint32_t position,
                     struct arena *arena)
{
    add_once(&host->whole_tree, position, arena);
    if (rule->paths.count == 0)
        add_once(&host->rules, position, arena);
    for (size_t i = 0; i < rule->paths.count; i++) {
        for (unsigned reading = 0; reading < PATH_READINGS; reading++) {
            if (!(reading & ~rule->path_ambiguities))
                add_pattern(index, host, rule->paths.items[i].readings[reading], position, arena);
        }
    }
}

/* A tree of the rules, but for those in `omitted`. */
static struct rule_index *build_tree(const struct rules *rules, struct run omitted, struct arena *arena)
{
    struct rule_index *index = arena_alloc(arena, sizeof *index);
    if (!index)
        return NULL;
    index->nodes.has_trusted_keys = true;
    for (uint32_t position = 0; position < rules->count; position++) {
        const struct rule *rule = rules->items[position];
        if (position >= omitted.start && position < omitted.start + omitted.count)
            continue;
        for (size_t i = 0; i < rule->hosts.count; i++) {
            struct node *host = add_host(index, &rule->hosts.items[i], arena);
            if (host)
                add_rule(index, host, rule, position, arena);
        }
    }
    return index;
}

/* The longest run of rules that earlier profiles list too. It is empty if that is not worth sharing. */
static struct run find_run_to_share(const struct rules *rules)
{
    struct run longest = { 0, 0 }, current = { 0, 0 };
    for (uint32_t position = 0; position < rules->count; position++) {
        if (rules->items[position]->is_listed)
            current.count++;
        else
            current = (struct run){ position + 1, 0 };
        if (current.count > longest.count)
            longest = current;
    }
    return longest.count >= SHARED_RULES_MIN ? longest : (struct run){ 0, 0 };
}

static struct slice bytes_of(struct rules rules)
{
    return (struct slice){ (const char *)rules.items, rules.count * sizeof(struct rule *) };
}

/* It is empty if there is no memory. */
static struct rules copy_of(struct rules rules, struct arena *arena)
{
    struct slice bytes = bytes_of(rules);
    void *items = bytes.len > 0 ? arena_alloc(arena, bytes.len) : NULL;
    return items ? (struct rules){ memcpy(items, bytes.ptr, bytes.len), rules.count } : (struct rules){ 0 };
}

/* Finds these rules in `table`, or adds them. NULL if there is no memory. */
static const struct shared_rules *share(struct rules rules, struct table *table, struct arena *arena)
{
    struct table_entry *entry = table_find(table, bytes_of(rules));
    if (entry)
        return CONTAINER_OF(entry, struct shared_rules, entry);
    struct shared_rules *shared = arena_alloc(arena, sizeof *shared);
    if (!shared)
        return NULL;
    shared->rules = copy_of(rules, arena);
    shared->tree = build_tree(&shared->rules, (struct run){ 0, 0 }, arena);
    table_add(table, &shared->entry, bytes_of(shared->rules));
    return shared;
}

struct rule_index *rule_index_build(struct rules *rules, struct table *shared, struct arena *arena)
{
    struct run run = find_run_to_share(rules);
    struct rule_index *index = build_tree(rules, run, arena);
    if (index && run.count > 0) {
        index->shared = share((struct rules){ rules->items + run.start, run.count }, shared, arena);
        index->shared_at = run.start;
    }
    for (size_t i = 0; i < rules->count; i++)
        ((struct rule *)rules->items[i])->is_listed = true;

    if (!index)
        *rules = (struct rules){ 0 };
    else if (index->shared && run.count == rules->count)
        *rules = index->shared->rules;
    else
        *rules = copy_of(*rules, arena);
    return index;
}

void rule_index_free(struct rule_index *index)
{
    if (index)
        table_free(&index->nodes);
}

void shared_rules_free(struct table *shared)
{
    for (struct table_entry *entry = NULL; (entry = table_walk(shared, entry));)
        rule_index_free(CONTAINER_OF(entry, struct shared_rules, entry)->tree);
    table_free(shared);
}

static void offer(struct shortlist *shortlist, const struct positions *positions)
{
    for (size_t i = 0; i < positions->count && !shortlist->is_everything; i++) {
        uint32_t position = shortlist->offset + positions->items[i], *listed = shortlist->positions;
        size_t at = shortlist->count;
        while (at > 0 && listed[at - 1] > position)
            at--;
        if (at > 0 && listed[at - 1] == position)
            continue;
        shortlist->is_everything = shortlist->count == SHORTLIST_MAX;
        if (shortlist->is_everything)
            break;
        for (size_t last = shortlist->count++; last > at; last--)
            listed[last] = listed[last - 1];
        listed[at] = position;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): at most DEPTH_MAX deep */
static void descend(const struct rule_index *index, const struct node *node, struct slice rest,
                    struct shortlist *shortlist)
{
    if (!node || shortlist->is_everything)
        return;
    offer(shortlist, &node->rules);
    if (!(node->lengths[BY_SEGMENT] | node->lengths[BY_START] | node->lengths[BY_END] |
          node->lengths[BY_LAST_SEGMENT]))
        return;
    uintptr_t from = (uintptr_t)node;
    if (node->lengths[BY_LAST_SEGMENT])
        descend(index, follow(index, edge_to(from | BY_LAST_SEGMENT, after_last(rest, '/'))), SLICE(""),
                shortlist);
    struct slice segment = slice_next(&rest, '/');
    if (segment.len > 0 && node->lengths[BY_SEGMENT])
        descend(index, follow(index, edge_to(from | BY_SEGMENT, segment)), rest, shortlist);
    uint64_t affixes = segment.len > 0 ? node->lengths[BY_START] | node->lengths[BY_END] : 0;
    for (size_t len = 0; len <= size_min(segment.len, AFFIX_MAX) && affixes >> len; len++) {
        if (node->lengths[BY_START] >> len & 1)
            descend(index, follow(index, edge_to(from | BY_START, slice_head(segment, len))), rest,
                    shortlist);
        if (node->lengths[BY_END] >> len & 1)
            descend(index, follow(index, edge_to(from | BY_END, end_of(segment, len))), rest, shortlist);
    }
}

static void search_host(const struct rule_index *index, const struct node *host, struct slice path,
                        struct shortlist *shortlist)
{
    bool has_path = slice_skip(&path, SLICE("/"));
    while (slice_ends_with(path, SLICE("/")))
        path.len--;
    if (has_path)
        descend(index, host, path, shortlist);
    else if (host)
        offer(shortlist, &host->whole_tree);
}

static void search_ranges(const struct rule_index *index, const struct ip *ip, struct slice path,
                          struct shortlist *shortlist)
{
    for (unsigned bits = 0; ip && index->has_ranges && bits < PREFIX_LENGTHS; bits++) {
        if (index->has_prefix_length[bits])
            search_host(index, follow(index, edge_to_range(ip, bits)), path, shortlist);
    }
}

void shortlist_everything(const struct profile *profile, struct shortlist *shortlist)
{
    shortlist->rules = &profile->rules;
    shortlist->is_everything = true;
    shortlist->count = profile->rules.count;
}

static void search_tree(const struct rule_index *index, const struct host *host, const struct ip *address,
                        struct slice path, struct shortlist *shortlist)
{
    struct slice name = slice_of(host->name), label;
    search_host(index, &index->any_host, path, shortlist);
    search_host(index, follow(index, edge_to(FROM_EXACT, name)), path, shortlist);
    while (index->has_wildcards && slice_take_until(&name, '.', &label))
        search_host(index, follow(index, edge_to(FROM_BELOW, name)), path, shortlist);
    search_ranges(index, host->is_ip ? &host->ip : NULL, path, shortlist);
    search_ranges(index, address, path, shortlist);
}

void shortlist_find(const struct profile *profile, const struct host *host, const struct ip *address,
                    struct slice path, struct shortlist *shortlist)
{
    const struct rule_index *index = profile->index;
    shortlist->rules = &profile->rules;
    shortlist->is_everything = false;
    shortlist->count = 0;
    shortlist->offset = 0;
    search_tree(index, host, address, path, shortlist);
    if (index->shared) {
        shortlist->offset = index->shared_at;
        search_tree(index->shared->tree, host, address, path, shortlist);
    }
    if (shortlist->is_everything)
        shortlist_everything(profile, shortlist);
}
