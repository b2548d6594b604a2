/*
 * The room after the last line is filled with NULs. A line is one of these:
 *
 *     secret:NAME:OWNER:VERSION:ADDED    the owner may be empty
 *     sandbox:CODE:CREDENTIAL            the credential may be empty
 *     grant:CODE:ID:CREATED              an old store gives an id out again
 *     token:NAME:CREATED
 *     owner:NAME:REVOKED:BARRED:LIFTED
 *     pause:CODE:CREDENTIAL              one of the two is empty; it holds unless a `resume` follows
 *     resume:CODE:CREDENTIAL
 */
#include "revocations.h"

#include "commit.h"

#include "keygate/control/grants.h"
#include "keygate/control/standing.h"
#include "keygate/control/tokens.h"
#include "keygate/os/notice.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { ROOM = 64 * 1024 };

/* A key that was added later has a higher version, or in a new store a later time. */
static void repeat_secret(struct control *control, struct change *change, struct slice line)
{
    char name[NAME_SIZE], owner[NAME_SIZE];
    uint64_t version, added;
    if (!slice_to_string(slice_next(&line, ':'), name, sizeof name) ||
        !slice_to_string(slice_next(&line, ':'), owner, sizeof owner) ||
        !slice_to_number(slice_next(&line, ':'), UINT64_MAX, &version) ||
        !slice_to_number(line, INT64_MAX, &added))
        return;
    const struct stored_secret *secret = state_secret(&control->state, secret_label(name, owner).text);
    if (secret && !secret_is_revoked(secret) &&
        (secret->is_unstored || (secret->record.version <= version && secret->record.added <= (millis)added)))
        IGNORE_RESULT(change_secret_revoke(control, change, (struct secret_id){ name, owner }));
}

static void repeat_sandbox(struct control *control, struct change *change, struct slice line)
{
    struct sandbox *sandbox = state_sandbox_by_code(&control->state, slice_next(&line, ':'));
    char credential[NAME_SIZE];
    if (!sandbox || sandbox->record.revoked || !slice_to_string(line, credential, sizeof credential))
        return;
    if (!credential[0])
        IGNORE_RESULT(change_sandbox_revoke(control, change, sandbox));
    else if (!named_link_find(&sandbox->withdrawn, credential))
        IGNORE_RESULT(change_sandbox_withdraw(control, change, sandbox, credential));
}

static void repeat_grant(struct control *control, struct change *change, struct slice line)
{
    struct sandbox *sandbox = state_sandbox_by_code(&control->state, slice_next(&line, ':'));
    uint64_t id, created;
    if (!sandbox || !slice_to_number(slice_next(&line, ':'), INT64_MAX, &id) ||
        !slice_to_number(line, INT64_MAX, &created))
        return;
    LIST_EACH(link, &sandbox->grants) {
        struct grant *grant = CONTAINER_OF(link, struct grant, link);
        if (grant->id == id && grant->created == (millis)created && !grant->is_revoked)
            IGNORE_RESULT(change_grant_revoke(control, change, sandbox, grant));
    }
}

static void repeat_token(struct control *control, struct change *change, struct slice line)
{
    char name[NAME_SIZE];
    uint64_t created;
    if (!slice_to_string(slice_next(&line, ':'), name, sizeof name) ||
        !slice_to_number(line, INT64_MAX, &created))
        return;
    struct token *token = tokens_named(control->tokens, name);
    if (token && token->record.created == (millis)created && !token->record.revoked)
        IGNORE_RESULT(change_token_revoke(control, change, token));
}

static void repeat_owner(struct control *control, struct change *change, struct slice line)
{
    struct revoked_owner owner;
    uint64_t times[3];
    if (!slice_to_string(slice_next(&line, ':'), owner.name, sizeof owner.name))
        return;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        if (!slice_to_number(slice_next(&line, ':'), INT64_MAX / 2, &times[i]))
            return;
    }
    owner.revoked = (millis)times[0];
    owner.barred = (millis)times[1];
    owner.lifted = (millis)times[2];
    struct revoked_owner known = revoked_owners_find(&control->revoked_owners, owner.name);
    bool is_news =
        owner.revoked > known.revoked || owner.barred > known.barred || owner.lifted > known.lifted;
    if (!is_news || !revoked_owners_merge(control, &owner))
        return;
    known = revoked_owners_find(&control->revoked_owners, owner.name);
    const char *action = owner.lifted == owner.revoked ? "owner.unbar" : "owner.revoke";
    store_begin(control->store);
    store_put_revoked_owner(control->store, &known);
    IGNORE_RESULT(
        commit_restriction(control, change,
                           (struct admin_action){ .action = action,
                                                  .target = owner.name,
                                                  .owner = owner.name,
                                                  .detail = owner_is_barred(&known) ? "barred" : NULL }));
}

static bool is_resumed(struct slice target, struct slice later_lines)
{
    for (struct slice line; slice_take_until(&later_lines, '\n', &line);) {
        if (slice_skip(&line, SLICE("resume:")) && slice_equal(line, target))
            return true;
    }
    return false;
}

static void repeat_pause(struct control *control, struct change *change, struct slice line)
{
    struct sandbox *sandbox = state_sandbox_by_code(&control->state, slice_next(&line, ':'));
    char credential[NAME_SIZE];
    if (sandbox && !sandbox->record.paused)
        IGNORE_RESULT(change_sandbox_pause(control, change, sandbox, true));
    else if (line.len > 0 && slice_to_string(line, credential, sizeof credential) &&
             !named_link_find(&control->state.paused, credential))
        IGNORE_RESULT(change_credential_pause(control, change, credential, true));
}

/* Extends the file ahead of need. On a full disk that fails, and the room that is left is used. */
static void make_room(const struct revocations *file)
{
    static const char nothing[ROOM];
    off_t size = lseek(file->fd, 0, SEEK_END);
    if (size >= 0 && size - file->end < ROOM / 2 &&
        file_write_all(file->fd, (struct slice){ nothing, sizeof nothing }))
        fdatasync(file->fd);
}

bool revocations_open(struct control *control, struct error *error)
{
    struct file_path path = home_file(&control->home, HOME_REVOCATIONS);
    struct buffer text = { .cap = SIZE_MAX };
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool ok = (fd >= 0 || FAIL_ERRNO(error, "cannot open %s", path.text)) &&
              file_read_from(fd, path.text, &text, error);
    struct slice rest = buffer_slice(&text), line;
    while (ok && slice_take_until(&rest, '\n', &line)) {
        struct change change = { .actor = "file:" HOME_REVOCATIONS };
        if (slice_skip(&line, SLICE("secret:")))
            repeat_secret(control, &change, line);
        else if (slice_skip(&line, SLICE("sandbox:")))
            repeat_sandbox(control, &change, line);
        else if (slice_skip(&line, SLICE("grant:")))
            repeat_grant(control, &change, line);
        else if (slice_skip(&line, SLICE("owner:")))
            repeat_owner(control, &change, line);
        else if (slice_skip(&line, SLICE("pause:")) && !is_resumed(line, rest))
            repeat_pause(control, &change, line);
    }
    control->revocations.fd = fd;
    control->revocations.end = (off_t)(text.len - rest.len);
    if (ok)
        make_room(&control->revocations);
    buffer_free(&text);
    return ok;
}

bool tokens_repeat_revocations(struct control *control, struct error *error)
{
    struct buffer text = { .cap = SIZE_MAX };
    int fd = control->revocations.fd;
    bool ok = fd <= 0 || file_read(home_file(&control->home, HOME_REVOCATIONS).text, &text, error);
    control->revocations.fd = 0; /* so that the lines are not added again */
    for (struct slice rest = buffer_slice(&text), line; ok && slice_take_until(&rest, '\n', &line);) {
        if (slice_skip(&line, SLICE("token:")))
            repeat_token(control, &(struct change){ .actor = "file:" HOME_REVOCATIONS }, line);
    }
    control->revocations.fd = fd;
    buffer_free(&text);
    return ok;
}

void revocations_close(struct control *control)
{
    if (control->revocations.fd > 0)
        close(control->revocations.fd);
    buffer_free(&control->revocations.unsaved);
}

void revocations_add_secret(struct control *control, const struct secret_record *record)
{
    buffer_printf(&control->revocations.unsaved, "secret:%s:%s:%llu:%lld\n", record->name, record->owner,
                  (unsigned long long)record->version, (long long)record->added);
}

void revocations_add_sandbox(struct control *control, const struct sandbox *sandbox, const char *credential)
{
    buffer_printf(&control->revocations.unsaved, "sandbox:%s:%s\n", sandbox->identity.code,
                  credential ? credential : "");
}

void revocations_add_grant(struct control *control, const struct sandbox *sandbox, const struct grant *grant)
{
    buffer_printf(&control->revocations.unsaved, "grant:%s:%llu:%lld\n", sandbox->identity.code,
                  (unsigned long long)grant->id, (long long)grant->created);
}

void revocations_add_token(struct control *control, const struct token_record *record)
{
    buffer_printf(&control->revocations.unsaved, "token:%s:%lld\n", record->name, (long long)record->created);
}

void revocations_add_owner(struct control *control, const struct revoked_owner *owner)
{
    buffer_printf(&control->revocations.unsaved, "owner:%s:%lld:%lld:%lld\n", owner->name,
                  (long long)owner->revoked, (long long)owner->barred, (long long)owner->lifted);
}

void revocations_note_pause(struct control *control, struct change *change, const struct sandbox *sandbox,
                            const char *credential, bool paused, bool is_stored)
{
    if (paused == is_stored)
        return;
    buffer_printf(&control->revocations.unsaved, "%s:%s:%s\n", paused ? "pause" : "resume",
                  sandbox ? sandbox->identity.code : "", sandbox ? "" : credential);
    revocations_save(control, change, is_stored);
}

/* Another process of the home may have added lines. */
static void find_end(struct revocations *file)
{
    char text[1024];
    for (ssize_t len; (len = pread(file->fd, text, sizeof text, file->end)) > 0;) {
        const char *line_end = memchr(text, '\n', (size_t)len);
        if (!line_end)
            return;
        file->end += line_end + 1 - text;
    }
}

/* With no server, a change that the store refused is in force nowhere, and the command says so. */
void revocations_save(struct control *control, struct change *change, bool is_stored)
{
    struct revocations *file = &control->revocations;
    struct slice lines = buffer_slice(&file->unsaved);
    if (file->fd > 0 && (is_stored || control->workers)) {
        find_end(file);
        errno = ENOMEM;
        if (!file->unsaved.failed &&
            pwrite(file->fd, lines.ptr, lines.len, file->end) == (ssize_t)lines.len &&
            fdatasync(file->fd) == 0) {
            file->end += (off_t)lines.len;
            if (!is_stored)
                commit_note_kept(change);
        } else {
            notice("warning: cannot add to the file " HOME_REVOCATIONS ": %s", strerror(errno));
        }
        make_room(file);
    }
    buffer_truncate(&file->unsaved, 0);
}
