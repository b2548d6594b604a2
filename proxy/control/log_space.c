#include "keygate/control/log_space.h"

#include "keygate/audit/line.h"
#include "keygate/control/sandbox.h"
#include "keygate/os/clock.h"

#include <stdio.h>

enum {
    ALLOWANCE = 8 * 1024 * 1024, /* it refills over a day */
    /*
     * Once this much of the allowance is spent, repeats, then new paths, then new hosts are only counted. So
     * a flood of one request cannot hide another, and a flood at one host cannot hide another host. The rest
     * is for summaries.
     */
    FOR_REPEATS = ALLOWANCE / 2,
    FOR_NEW_PATHS = ALLOWANCE / 4 * 3,
    FOR_NEW_HOSTS = ALLOWANCE / 8 * 7,

    LINE_ENDING = 100, /* about what the writer adds to a line */
    NEVER_OVERDRAWN = 64 * 1024,
    SEEN_SLOTS = 4096,
    NAMED_KINDS_MAX = 256, /* of refusals, and again of alarms; further kinds are told apart only by code */
};

#define SUMMARY_PAUSE (5 * SECOND)
#define SUMMARY_PAUSE_WHEN_SPENT (10 * MINUTE)

struct kind {
    uint64_t hash;
    bool is_alarm;
    const char *code;
    char rule[NAME_SIZE], credential[NAME_SIZE], target[NAME_SIZE];
    bool has_line;  /* in this flood */
    uint64_t count; /* since the last summary */
    millis first;
};

static struct kind *kinds_of(const struct log_share *share, size_t *count)
{
    *count = share->kinds.len / sizeof(struct kind);
    return (struct kind *)(void *)share->kinds.data;
}

/* FNV-1a, with the length first so that one text cannot run into the next. */
static uint64_t mix(uint64_t hash, struct slice text)
{
    const uint64_t prime = 0x100000001b3U;
    hash = (hash ^ (text.len + 1)) * prime;
    for (size_t i = 0; i < text.len; i++)
        hash = (hash ^ (unsigned char)text.ptr[i]) * prime;
    return hash;
}

static struct kind kind_for(const struct log_event *event, bool with_names)
{
    struct kind kind = { .is_alarm = event->is_alarm, .code = event->code };
    if (with_names) {
        snprintf(kind.rule, NAME_SIZE, "%s", event->rule ? event->rule : "");
        snprintf(kind.credential, NAME_SIZE, "%s", event->credential ? event->credential : "");
        snprintf(kind.target, NAME_SIZE, "%s", event->target ? event->target : "");
    }
    const char *parts[] = { kind.is_alarm ? "alarm" : "", kind.code, kind.rule, kind.credential,
                            kind.target };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        kind.hash = mix(kind.hash, slice_of(parts[i]));
    return kind;
}

/* `*alike` counts the known kinds that are alarms or refusals as this one is. */
static struct kind *find_kind(const struct log_share *share, const struct kind *wanted, size_t *alike)
{
    size_t count;
    struct kind *kinds = kinds_of(share, &count);
    *alike = 0;
    for (size_t i = 0; i < count; i++) {
        if (kinds[i].hash == wanted->hash)
            return &kinds[i];
        *alike += kinds[i].is_alarm == wanted->is_alarm;
    }
    return NULL;
}

/* Adds the kind if it is new. NULL without memory. */
static struct kind *note_kind(struct log_share *share, const struct log_event *event)
{
    size_t alike;
    struct kind wanted = kind_for(event, true), *known = find_kind(share, &wanted, &alike);
    if (!known && alike >= NAMED_KINDS_MAX) {
        wanted = kind_for(event, false);
        known = find_kind(share, &wanted, &alike);
    }
    if (known)
        return known;
    buffer_add(&share->kinds, (struct slice){ (const char *)&wanted, sizeof wanted });
    buffer_truncate(&share->kinds, share->kinds.len);
    return find_kind(share, &wanted, &alike);
}

static void count_one(struct kind *kind)
{
    if (kind->count++ == 0)
        kind->first = clock_wall();
}

/* Where a hash is remembered until another takes its slot. NULL without memory. */
static uint32_t *slot_for(struct log_share *share, uint64_t hash)
{
    static const uint32_t empty[SEEN_SLOTS];
    if (share->seen.len == 0)
        buffer_add(&share->seen, (struct slice){ (const char *)empty, sizeof empty });
    buffer_truncate(&share->seen, share->seen.len);
    return share->seen.len > 0 ? (uint32_t *)(void *)share->seen.data + (hash >> 32) % SEEN_SLOTS : NULL;
}

static bool note_if_new(struct log_share *share, uint64_t hash)
{
    uint32_t *slot = slot_for(share, hash);
    if (!slot || *slot == (uint32_t)hash)
        return false;
    *slot = (uint32_t)hash;
    return true;
}

static bool is_news(struct log_share *share, const struct log_event *event)
{
    uint64_t host = mix(mix(kind_for(event, true).hash, slice_of(event->cause)), slice_of(event->host));
    uint64_t path = mix(mix(host, event->method), event->path);
    bool has_new_host = share->spent < FOR_NEW_HOSTS && note_if_new(share, host);
    bool has_new_path = share->spent < FOR_NEW_PATHS && note_if_new(share, path);
    return has_new_host || has_new_path;
}

static void refill(struct log_share *share, millis now)
{
    uint64_t earned = (uint64_t)millis_min(now - share->refilled, DAY) * ALLOWANCE / DAY;
    if (earned > 0)
        share->refilled = now;
    share->spent -= earned < share->spent ? earned : share->spent;
}

static enum log_form admit_in_flood(struct log_share *share, const struct log_event *event, bool is_overdrawn)
{
    struct kind *kind = note_kind(share, event);
    bool is_first = !kind || !kind->has_line;
    if (kind)
        kind->has_line = true;
    if (!is_overdrawn && is_news(share, event))
        return LOG_IN_FULL;
    if (is_first)
        return LOG_IN_BRIEF;
    count_one(kind);
    return LOG_COUNTED;
}

static void join_floods(struct log_space *space, struct log_share *share)
{
    if (!share->link.list)
        sandbox_hold(share->sandbox);
    list_append(&space->floods, &share->link);
}

enum log_form log_space_admit(struct log_space *space, struct log_share *share, const struct log_event *event)
{
    bool is_overdrawn = log_share_is_overdrawn(space, share);
    enum log_form form = LOG_IN_FULL;
    pthread_mutex_lock(&space->mutex);
    refill(share, clock_since_boot());
    if (is_overdrawn || share->spent >= FOR_REPEATS) {
        join_floods(space, share);
        form = admit_in_flood(share, event, is_overdrawn);
    }
    pthread_mutex_unlock(&space->mutex);
    return form;
}

void log_space_count(struct log_space *space, struct log_share *share, const struct log_event *event)
{
    pthread_mutex_lock(&space->mutex);
    join_floods(space, share);
    struct kind *kind = note_kind(share, event);
    if (kind)
        count_one(kind);
    pthread_mutex_unlock(&space->mutex);
}

void log_space_charge(struct log_space *space, struct log_share *share, size_t bytes)
{
    atomic_fetch_add_explicit(&share->logged, bytes + LINE_ENDING, memory_order_relaxed);
    atomic_fetch_sub_explicit(&space->free, (int64_t)bytes + LINE_ENDING, memory_order_relaxed);
}

static void spend(struct log_space *space, struct log_share *share, size_t bytes)
{
    log_space_charge(space, share, bytes);
    share->spent += bytes + LINE_ENDING;
}

void log_space_spend(struct log_space *space, struct log_share *share, size_t bytes)
{
    pthread_mutex_lock(&space->mutex);
    spend(space, share, bytes);
    pthread_mutex_unlock(&space->mutex);
}

/* The limit falls as the disk fills, so the share that has logged the most is stopped first. */
bool log_share_is_overdrawn(const struct log_space *space, const struct log_share *share)
{
    int64_t free = space->free, low = space->low, logged = (int64_t)share->logged;
    return low > 0 && free < low && logged > NEVER_OVERDRAWN && logged > free / 4;
}

static void write_summary(const struct sandbox_record *sandbox, const struct kind *kind, struct buffer *lines)
{
    audit_line_begin(lines, time_format(clock_wall()).text, "summary");
    if (sandbox) {
        audit_line_text(lines, "sandbox", sandbox->name);
        audit_line_text(lines, "owner", sandbox->owner);
        audit_line_text(lines, "profile", sandbox->profile);
    }
    audit_line_text(lines, "of", kind->is_alarm ? "alarm" : "request");
    audit_line_text(lines, "decision", kind->is_alarm ? NULL : "deny");
    audit_line_text(lines, "code", kind->code);
    audit_line_text(lines, "rule", kind->rule);
    audit_line_text(lines, "credential", kind->credential);
    audit_line_text(lines, "target", kind->target);
    audit_line_number(lines, "count", kind->count);
    audit_line_text(lines, "since", time_format(kind->first).text);
    audit_line_end(lines);
}

/* Writes a summary of each kind. False if `lines` had no room, and some counts wait for the next time. */
static bool summarise(struct log_space *space, struct log_share *share, millis now, struct buffer *lines)
{
    size_t count;
    struct kind *kinds = kinds_of(share, &count);
    for (size_t i = 0; i < count; i++) {
        size_t start = lines->len;
        if (kinds[i].count == 0)
            continue;
        write_summary(share->sandbox ? &share->sandbox->record : NULL, &kinds[i], lines);
        if (lines->failed) {
            buffer_truncate(lines, start);
            return false;
        }
        kinds[i].count = 0;
        spend(space, share, lines->len - start);
        share->next_summary = now + (share->spent < ALLOWANCE ? SUMMARY_PAUSE : SUMMARY_PAUSE_WHEN_SPENT);
    }
    return true;
}

void log_space_summarise(struct log_space *space, bool is_last, struct buffer *lines)
{
    millis now = clock_since_boot();
    pthread_mutex_lock(&space->mutex);
    LIST_EACH(link, &space->floods) {
        struct log_share *share = CONTAINER_OF(link, struct log_share, link);
        refill(share, now);
        bool is_settled = (is_last || now >= share->next_summary) && summarise(space, share, now, lines);
        if (is_last || (is_settled && share->spent == 0 && !log_share_is_overdrawn(space, share))) {
            buffer_free(&share->kinds);
            buffer_free(&share->seen);
            list_remove(link);
            sandbox_release(share->sandbox);
        }
    }
    pthread_mutex_unlock(&space->mutex);
}
