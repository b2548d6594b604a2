#include "keygate/audit/writer.h"

#include "sink.h"

#include "keygate/audit/draft.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT_LINES_SIZE = 256 * 1024, BATCH_MAX = 256 * 1024 * 1024 };

struct audit {
    pthread_mutex_t mutex;
    struct sink sink;
    struct digest key;
    struct checkpoint head, synced;
    bool recovered;
    struct error failure; /* or empty */
    bool failed_to_open;  /* otherwise only a write with lines in it shows a recovery */
    struct buffer node_field;
    struct buffer backlog; /* reports that could not be written */
    struct buffer lines;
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
        .key = *key,
        .head = *checkpoint,
        .synced = *checkpoint,
        .lines.cap = BATCH_MAX,
    };
    char node[HOST_NAME_MAX + 1] = "";
    draft_text(&audit->node_field, "node",
               gethostname(node, HOST_NAME_MAX) == 0 && node[0] ? node : "localhost");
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
    buffer_free(&audit->node_field);
    buffer_free(&audit->backlog);
    buffer_free(&audit->lines);
    explicit_bzero(&audit->key, sizeof audit->key);
    free(audit);
}

static bool write_locked(struct audit *audit, struct slice permits, struct slice reports, struct error *error)
{
    bool follows_rotation;
    if (!sink_prepare(&audit->sink, &follows_rotation, error))
        return false;
    if (!audit->recovered)
        sink_recover_head(&audit->sink, &audit->key, &audit->head);
    audit->recovered = true;

    struct checkpoint head = audit->head;
    struct slice piles[] = { buffer_slice(&audit->backlog), permits, reports };
    for (size_t i = 0; i < COUNT_OF(piles); i++) {
        for (struct slice draft; slice_take_until(&piles[i], '\n', &draft);) {
            size_t start = audit->lines.len;
            buffer_add(&audit->lines, draft);
            buffer_add(&audit->lines, buffer_slice(&audit->node_field));
            chain_append(&audit->key, &head, follows_rotation && start == 0, start, &audit->lines);
        }
    }
    if (audit->lines.failed)
        return FAIL(error, "there is no memory for the audit log");
    if (!sink_write(&audit->sink, buffer_slice(&audit->lines), error))
        return false;
    audit->head = head;
    return true;
}

bool audit_write(struct audit *audit, struct slice permits, struct slice reports, struct error *error)
{
    pthread_mutex_lock(&audit->mutex);
    bool ok = write_locked(audit, permits, reports, error);
    if (ok) {
        if (audit->lines.len > 0 || audit->failed_to_open)
            audit->failure.text[0] = '\0';
        buffer_free(&audit->backlog);
    } else {
        audit->failure = *error;
        audit->failed_to_open = audit->lines.len == 0;
        buffer_add(&audit->backlog, reports);
        buffer_truncate(&audit->backlog, audit->backlog.len);
    }
    buffer_truncate(&audit->lines, 0);
    if (audit->lines.size > KEPT_LINES_SIZE)
        buffer_free(&audit->lines);
    pthread_mutex_unlock(&audit->mutex);
    return ok;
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
