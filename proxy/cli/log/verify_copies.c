#include "verify_copies.h"
#include "copies.h"

#include "keygate/audit/chain.h"
#include "keygate/base/view.h"
#include "keygate/store/sorter.h"

#include <inttypes.h>

enum { FORGED_NAMES_MAX = 100 };

/*
 * The authentic lines are sorted by `seq`, and each is matched with the line before it by its link. So
 * chains are told apart even if a node was renamed, or two nodes had one name.
 */
struct entry {
    const char *file;
    uint64_t number;
    millis time;
    struct checkpoint self;
    char link[CHAIN_LINK_LEN + 1];
    struct node_name node;
};

struct check {
    const struct log_source *source;
    millis since;
    struct sorter *sorter;
    struct buffer key, identity;
    json_t *rows;      /* by node */
    json_t *unreached; /* the MACs of the store's checkpoints that no line has had yet */
    uint64_t seq;      /* that is being checked */
    /* The links to the lines with that seq, and to those with the one before. True until a line follows. */
    json_t *links, *earlier_links;
};

static json_t *row_of(struct check *check, const char *node)
{
    if (!json_object_get(check->rows, node))
        json_object_set_new_nocheck(check->rows, node,
                                    json_pack("{so ss si si si}", "node", view_text(slice_of(node)), "result",
                                              "intact", "lines", 0, "first_seq", 0, "last_seq", 0));
    return json_object_get(check->rows, node);
}

/* `place` may be NULL. It takes over `detail`. */
static void blame(json_t *row, const char *result, const struct entry *place, json_t *detail)
{
    if (text_is(row, "result", "intact")) {
        json_object_update_new(row, json_pack("{ss sO}", "result", result, "detail", detail));
        if (place)
            json_object_update_new(row, json_pack("{so sI}", "file", view_text(slice_of(place->file)), "line",
                                                  (json_int_t)place->number));
    }
    json_decref(detail);
}

/* Its node's name may be made up. Past a few such names, the fault is reported with no node. */
static json_t *row_of_forgery(struct check *check, const char *node)
{
    bool has_room = json_object_size(check->rows) < FORGED_NAMES_MAX;
    return row_of(check, has_room || json_object_get(check->rows, node) ? node : "");
}

static void take_line(void *context, const struct copied_line *copied)
{
    struct check *check = context;
    struct entry entry;
    struct chained chained;
    memset(&entry, 0, sizeof entry); /* its padding is stored too */
    entry.file = copied->line.file;
    entry.number = copied->line.number;
    if (!chain_parse(copied->line.text, &chained) ||
        !chain_is_authentic(&check->source->key, copied->line.text) ||
        !slice_to_string(chained.link, entry.link, sizeof entry.link)) {
        blame(row_of_forgery(check, copied->node.text), "edited", &entry,
              json_string("this line was edited, rewritten by a shipper, or not written by this keygate"));
        return;
    }
    entry.time = copied->time;
    entry.self = chained.self;
    entry.node = copied->node;
    buffer_truncate(&check->key, 0);
    buffer_truncate(&check->identity, 0);
    copies_add_sortable(&check->key, entry.self.seq);
    copies_add_identity(&check->identity, copied);
    sorter_add(check->sorter, (struct sorter_record){ buffer_slice(&check->key),
                                                      buffer_slice(&check->identity),
                                                      { (const char *)&entry, sizeof entry } });
}

static void move_on_to(struct check *check, uint64_t seq)
{
    json_t *spare = check->earlier_links;
    check->earlier_links = check->links;
    check->links = spare;
    json_object_clear(check->links);
    if (seq != check->seq + 1)
        json_object_clear(check->earlier_links);
    check->seq = seq;
}

static void check_link(struct check *check, const struct entry *entry, json_t *row)
{
    const json_t *before = json_object_get(check->earlier_links, entry->link);
    uint64_t seq = entry->self.seq, last = (uint64_t)number_at(row, "last_seq");
    if (before)
        json_object_set_new(check->earlier_links, entry->link, json_false());
    if (json_is_true(before) || seq == 1 || entry->time < check->since)
        return;
    if (before)
        blame(
            row, "edited", entry,
            json_string(
                "the chain forks here: this line is from another copy of the log, or its node was killed in mid-write"));
    else if (last == 0)
        blame(row, "removed", entry,
              json_sprintf("the lines before seq %" PRIu64
                           " are missing; if they were deleted for their age, add --since %s",
                           seq, time_format(entry->time + 1).text));
    else if (last + 2 >= seq)
        blame(row, "removed", entry,
              json_sprintf("the line with seq %" PRIu64 " was removed from here", seq - 1));
    else
        blame(row, "removed", entry,
              json_sprintf("the lines with seq %" PRIu64 " to %" PRIu64 " were removed from here", last + 1,
                           seq - 1));
}

static void check_entry(struct check *check, const struct entry *entry)
{
    if (entry->self.seq != check->seq)
        move_on_to(check, entry->self.seq);
    json_t *row = row_of(check, entry->node.text);
    check_link(check, entry, row);
    char link[CHAIN_LINK_LEN + 1] = "";
    memcpy(link, entry->self.mac, CHAIN_LINK_LEN);
    json_object_set_new(check->links, link, json_true());
    json_object_del(check->unreached, entry->self.mac);
    if (number_at(row, "lines") == 0)
        json_integer_set(json_object_get(row, "first_seq"), (json_int_t)entry->self.seq);
    json_integer_set(json_object_get(row, "last_seq"), (json_int_t)entry->self.seq);
    json_integer_set(json_object_get(row, "lines"), number_at(row, "lines") + 1);
}

/* A store that is not shared does not name its node. */
static json_t *row_of_longest(struct check *check)
{
    json_t *longest = NULL;
    for (void *each = json_object_iter(check->rows); each; each = json_object_iter_next(check->rows, each)) {
        if (number_at(json_object_iter_value(each), "last_seq") >= number_at(longest, "last_seq"))
            longest = json_object_iter_value(each);
    }
    return longest ? longest : row_of(check, "");
}

static void check_tail(struct check *check, const struct log_head *head)
{
    if (head->saved < check->since || !json_object_get(check->unreached, head->checkpoint.mac))
        return;
    json_t *row = head->node[0] ? row_of(check, head->node) : row_of_longest(check);
    uint64_t last = (uint64_t)number_at(row, "last_seq"), written = head->checkpoint.seq;
    if (last == 0)
        blame(
            row, "lost", NULL,
            json_sprintf("the files have none of its lines, but seq %" PRIu64 " had been written", written));
    else if (last < written)
        blame(row, "lost", NULL,
              json_sprintf("the tail was lost: the log ends at seq %" PRIu64 ", but seq %" PRIu64
                           " had been written",
                           last, written));
    else
        blame(row, "lost", NULL,
              json_sprintf("the files lack the line that was written with seq %" PRIu64
                           ", and have another copy of the log, or that of an earlier node of this name",
                           written));
}

static void check_sorted(struct check *check)
{
    struct log_heads heads = check->source->heads;
    for (size_t i = 0; i < heads.count; i++)
        json_object_set_new_nocheck(check->unreached, heads.items[i].checkpoint.mac, json_true());
    struct entry entry;
    for (struct slice value; sorter_next(check->sorter, &value) && value.len == sizeof entry;) {
        memcpy(&entry, value.ptr, sizeof entry);
        check_entry(check, &entry);
    }
    for (size_t i = 0; i < heads.count; i++)
        check_tail(check, &heads.items[i]);
}

bool verify_copies(const struct invocation *invocation, const struct log_source *source, millis since,
                   json_t **report, struct error *error)
{
    struct arena arena = { 0 };
    struct check check = { .source = source,
                           .since = since,
                           .sorter = sorter_open(error),
                           .rows = json_object(),
                           .unreached = json_object(),
                           .links = json_object(),
                           .earlier_links = json_object() };
    struct copies_reading reading = { NULL, &arena, take_line, &check };
    bool ok = check.sorter && copies_read(invocation, &reading, error);
    if (ok)
        check_sorted(&check);
    ok = ok && sorter_is_sound(check.sorter, error);
    if (ok) {
        json_t *nodes = json_array();
        for (void *each = json_object_iter(check.rows); each; each = json_object_iter_next(check.rows, each))
            json_array_append(nodes, json_object_iter_value(each));
        *report = json_pack("{so sI}", "nodes", nodes, "repeats", (json_int_t)sorter_repeats(check.sorter));
    }
    sorter_close(check.sorter);
    buffer_free(&check.key);
    buffer_free(&check.identity);
    json_decref(check.rows);
    json_decref(check.unreached);
    json_decref(check.links);
    json_decref(check.earlier_links);
    arena_free(&arena);
    return ok;
}
