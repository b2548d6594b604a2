#include "keygate/audit/writer.h"

#include "head_file.h"
#include "recent.h"
#include "sink.h"

#include "keygate/audit/index.h"
#include "keygate/audit/line.h"
#include "keygate/os/clock.h"
#include "keygate/os/node.h"
#include "keygate/os/roster.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT_LINES_SIZE = 256 * 1024, BATCH_MAX = 256 * 1024 * 1024, BACKLOG_MAX = 4 * 1024 * 1024 };

struct audit {
    pthread_mutex_t mutex;
    struct sink sink;
    struct head_file head_file;
    struct digest key;
    struct hmac_key prepared_key; /* the same */
    struct checkpoint head, synced;
    bool recovered, is_shared;
    struct error failure; /* or empty */
    bool failed_to_open;  /* otherwise only a write with lines in it shows a recovery */
    struct buffer node_field;
    struct buffer backlog; /* reports that could not be written */
    uint64_t lost;
    struct buffer lines;
    struct recent recent;
    struct log_index index;
    uint64_t indexed_opening; /* the sink's count of openings when `index` was last right, or 0 */
};

struct audit *audit_open(const char *path, int stream_fd, const struct digest *key,
                         const struct checkpoint *checkpoint)
{
    struct audit *audit = malloc(sizeof *audit);
    if (!audit)
        return NULL;
    *audit = (struct audit){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .sink = { .path = file_path_join("", path ? path : ""), .fd = path ? -1 : stream_fd, .size = -1 },
        .head_file.fd = -1,
        .key = *key,
        .head = *checkpoint,
        .synced = *checkpoint,
        .backlog.cap = 2 * BACKLOG_MAX,
        .lines.cap = BATCH_MAX,
    };
    hmac_key_prepare(&audit->prepared_key, key);
    audit_line_text(&audit->node_field, "node", node_name().text);
    if (!audit->node_field.failed)
        return audit;
    audit_close(audit);
    return NULL;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    sink_close(&audit->sink);
    head_file_close(&audit->head_file);
    buffer_free(&audit->sink.torn);
    buffer_free(&audit->node_field);
    buffer_free(&audit->backlog);
    buffer_free(&audit->lines);
    recent_free(&audit->recent);
    explicit_bzero(audit, sizeof *audit);
    free(audit);
}

enum { BACKLOG, EARLIER, PERMITS, REPORTS, PILES };

/* The index is read back from the file whenever that may not be as the last write left it. */
static void add_to_index(struct audit *audit, struct slice unchained, size_t line_start, bool opens_file)
{
    const struct sink *sink = &audit->sink;
    if (sink->size < 0)
        return;
    if (audit->indexed_opening != sink->openings) {
        if (opens_file && audit->indexed_opening != 0)
            log_index_write_whole(&audit->index, &audit->lines);
        log_index_recover(&audit->index, &audit->key, sink->fd, (uint64_t)sink->size);
        audit->indexed_opening = sink->openings;
    }
    log_index_write(&audit->index, (uint64_t)sink->size + line_start, &audit->lines);
    log_index_note(&audit->index, unchained);
}

static void chain_all(struct audit *audit, const struct slice piles[PILES])
{
    struct checkpoint head = audit->head;
    for (size_t i = 0; i < PILES; i++) {
        for (struct slice rest = piles[i], unchained; slice_take_until(&rest, '\n', &unchained);) {
            size_t start = audit->lines.len;
            bool opens_file = start == 0 && sink_follows_rotation(&audit->sink, &audit->key, &head);
            buffer_add(&audit->lines, unchained);
            buffer_add(&audit->lines, buffer_slice(&audit->node_field));
            add_to_index(audit, unchained, start, opens_file);
            chain_append(&audit->prepared_key, &head, opens_file, start, &audit->lines);
        }
    }
}

/* Moves the head on to the last line that was written, and takes the lines of those lines off their piles.
 */
static void note_written(struct audit *audit, struct slice written, struct slice piles[PILES])
{
    struct slice line = { 0 };
    struct chained last;
    recent_add(&audit->recent, written);
    for (size_t i = 0; i < PILES; i++) {
        while (piles[i].len > 0 && slice_take_until(&written, '\n', &line))
            slice_next(&piles[i], '\n');
    }
    if (chain_parse(line, &last))
        audit->head = last.self;
}

/* Takes up where the last process left the log. */
static bool recover(struct audit *audit, struct error *error)
{
    struct buffer tail = { 0 };
    if (!sink_recover_head(&audit->sink, &audit->key, &audit->head))
        return FAIL_ERRNO(error, "cannot read the end of %s", audit->sink.path.text);
    if (audit->sink.size < 0)
        head_file_load(&audit->head_file, &audit->prepared_key, &audit->head);
    recent_free(&audit->recent);
    recent_add(&audit->recent, sink_last_lines(&audit->sink, &tail));
    buffer_free(&tail);
    audit->recovered = true;
    return true;
}

/* Notes lines that another process wrote from `offset` on, as if this one had. False unless they are sound.
 */
static bool adopt_lines(struct audit *audit, struct slice lines, uint64_t offset)
{
    struct buffer entries = { 0 };
    struct slice rest = lines, line;
    struct chained chained;
    while (slice_take_until(&rest, '\n', &line) && chain_parse(line, &chained) &&
           chain_follows(&chained, &audit->head) && chain_is_authentic(&audit->key, line)) {
        audit->head = chained.self;
        log_index_write(&audit->index, offset, &entries);
        log_index_note(&audit->index, line);
        audit->index.open.end = offset += line.len + 1;
    }
    buffer_free(&entries);
    recent_add(&audit->recent, lines);
    return offset == (uint64_t)audit->sink.size;
}

/* After anything unexpected, such as a writer that was killed in mid-line, the file is opened as at a start.
 */
static void follow_file(struct audit *audit)
{
    struct sink *sink = &audit->sink;
    struct buffer added = { .cap = BATCH_MAX };
    uint64_t offset = (uint64_t)sink->size;
    if (!sink_read_added(sink, &added) || !adopt_lines(audit, buffer_slice(&added), offset)) {
        audit->indexed_opening = 0;
        sink_close(sink);
    }
    buffer_free(&added);
}

/* A stream cannot be read back, so its head is kept in the roster. */
static void follow_stream(struct audit *audit)
{
    struct checkpoint head;
    _Static_assert(sizeof head <= sizeof roster_shared()->log_head, "the roster has room for the head");
    memcpy(&head, roster_shared()->log_head, sizeof head);
    head.mac[sizeof head.mac - 1] = '\0';
    if (head.seq <= audit->head.seq)
        return;
    audit->head = head;
    recent_free(&audit->recent);
}

static bool write_locked(struct audit *audit, struct slice piles[PILES], struct error *error)
{
    uint64_t openings = audit->sink.openings;
    if (audit->is_shared && audit->sink.fd >= 0 && audit->sink.size >= 0)
        follow_file(audit);
    if (!sink_prepare(&audit->sink, error))
        return false;
    audit->recovered &= !audit->is_shared || audit->sink.openings == openings;
    if (!audit->recovered && !recover(audit, error))
        return false;
    if (audit->is_shared && audit->sink.size < 0)
        follow_stream(audit);

    size_t taken = 0;
    chain_all(audit, piles);
    bool ok = (!audit->lines.failed || FAIL(error, "there is no memory for the audit log")) &&
              sink_write(&audit->sink, buffer_slice(&audit->lines), &taken, error);
    note_written(audit, slice_head(buffer_slice(&audit->lines), taken), piles);
    if (taken > 0)
        head_file_save(&audit->head_file, &audit->prepared_key, &audit->head);
    if (!ok)
        audit->indexed_opening = 0;
    else if (taken > 0)
        audit->index.open.end = (uint64_t)audit->sink.size;
    return ok;
}

static bool write_in_turn(struct audit *audit, struct slice piles[PILES], struct error *error)
{
    if (!audit->is_shared)
        return write_locked(audit, piles, error);
    if (!roster_lock(ROSTER_LOG, error))
        return false;
    bool ok = write_locked(audit, piles, error);
    if (ok || audit->lines.len > 0)
        memcpy(roster_shared()->log_head, &audit->head, sizeof audit->head);
    roster_unlock(ROSTER_LOG);
    return ok;
}

/* A write of nothing tells the others of the head, or reads their last lines. */
void audit_share(struct audit *audit, bool is_shared)
{
    struct error ignored;
    pthread_mutex_lock(&audit->mutex);
    audit->is_shared = true;
    audit->recovered &= write_in_turn(audit, (struct slice[PILES]){ 0 }, &ignored);
    audit->is_shared = is_shared;
    pthread_mutex_unlock(&audit->mutex);
}

static void keep(struct audit *audit, struct slice reports, size_t limit)
{
    for (struct slice unchained;
         (unchained = slice_head(reports, slice_find(reports, SLICE("\n")) + 1)).len > 0;) {
        bool fits = audit->backlog.len + unchained.len <= limit;
        if (fits)
            buffer_add(&audit->backlog, unchained);
        audit->lost += !fits || audit->backlog.failed;
        buffer_truncate(&audit->backlog, audit->backlog.len);
        reports = slice_from(reports, unchained.len);
    }
}

static void report_losses(struct audit *audit)
{
    struct buffer unchained = { 0 };
    audit_line_begin(&unchained, time_format(clock_wall()).text, "alarm");
    audit_line_text(&unchained, "code", "audit_lines_lost");
    audit_line_number(&unchained, "count", audit->lost);
    audit_line_end(&unchained);
    if (!unchained.failed) {
        audit->lost = 0;
        keep(audit, buffer_slice(&unchained), SIZE_MAX);
    }
    buffer_free(&unchained);
}

void audit_keep(struct audit *audit, struct slice report)
{
    pthread_mutex_lock(&audit->mutex);
    keep(audit, report, SIZE_MAX);
    pthread_mutex_unlock(&audit->mutex);
}

void audit_let_group_read(struct audit *audit, bool may)
{
    pthread_mutex_lock(&audit->mutex);
    audit->sink.group_reads = may;
    pthread_mutex_unlock(&audit->mutex);
}

void audit_set_head_file(struct audit *audit, const char *path)
{
    audit->head_file.path = file_path_join("", path);
}

void audit_note_new_path(struct audit *audit)
{
    audit->sink.moved = true;
}

bool audit_write(struct audit *audit, struct slice permits, struct slice reports, struct error *error)
{
    return audit_write_batch(audit, (struct audit_batch){ .permits = permits, .reports = reports }, error);
}

bool audit_write_batch(struct audit *audit, struct audit_batch batch, struct error *error)
{
    pthread_mutex_lock(&audit->mutex);
    audit->lost += batch.is_short;
    struct slice piles[PILES] = { buffer_slice(&audit->backlog), batch.earlier, batch.permits,
                                  batch.reports };
    bool ok = write_in_turn(audit, piles, error);
    if (ok) {
        if (audit->lines.len > 0 || audit->failed_to_open)
            audit->failure.text[0] = '\0';
        buffer_free(&audit->backlog);
        if (audit->lost > 0)
            report_losses(audit);
    } else {
        audit->failure = *error;
        audit->failed_to_open = audit->lines.len == 0;
        buffer_consume(&audit->backlog, audit->backlog.len - piles[BACKLOG].len);
        keep(audit, piles[EARLIER], BACKLOG_MAX);
        keep(audit, piles[REPORTS], BACKLOG_MAX);
    }
    buffer_truncate(&audit->lines, 0);
    if (audit->lines.size > KEPT_LINES_SIZE)
        buffer_free(&audit->lines);
    pthread_mutex_unlock(&audit->mutex);
    return ok;
}

uint64_t audit_recent(struct audit *audit, uint64_t after, size_t limit, struct buffer *out)
{
    pthread_mutex_lock(&audit->mutex);
    uint64_t newest = audit->head.seq;
    if (newest > after)
        recent_copy(&audit->recent, newest - after < limit ? (size_t)(newest - after) : limit, out);
    pthread_mutex_unlock(&audit->mutex);
    return newest;
}

bool audit_is_healthy(struct audit *audit, struct error *error)
{
    pthread_mutex_lock(&audit->mutex);
    *error = audit->failure;
    pthread_mutex_unlock(&audit->mutex);
    return error->text[0] == '\0';
}

bool audit_sync(struct audit *audit, struct checkpoint *synced, struct error *error)
{
    /* On a descriptor of its own, so that the workers go on writing meanwhile. */
    pthread_mutex_lock(&audit->mutex);
    *synced = audit->head;
    bool needed = audit->head.seq != audit->synced.seq && audit->sink.size >= 0 && audit->sink.fd >= 0;
    int fd = needed ? fcntl(audit->sink.fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&audit->mutex);

    bool ok = !needed || (fd >= 0 && fdatasync(fd) == 0) || FAIL_ERRNO(error, "cannot sync the audit log");
    if (fd >= 0)
        close(fd);
    pthread_mutex_lock(&audit->mutex);
    if (ok)
        audit->synced = *synced;
    pthread_mutex_unlock(&audit->mutex);
    return ok;
}
