/* A digit that chooses one of the checks below, then its input. */
#include "rig.h"

#include "keygate/admin/learn.h"
#include "keygate/admin/replay.h"
#include "keygate/audit/copied_line.h"
#include "keygate/audit/line.h"
#include "keygate/audit/reader.h"
#include "keygate/audit/verify.h"
#include "keygate/base/view.h"

#include <fcntl.h>
#include <unistd.h>

#define SEPARATOR SLICE("\n--\n")

static const struct digest key = { "a made-up key" };

/* Not file_replace(), which would wait for the disk. */
static void put(const char *name, struct slice content)
{
    int fd = open(rig_file(name).text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    HOLDS(fd >= 0 && file_write_all(fd, content) && close(fd) == 0);
}

static size_t count_lines(struct slice text, bool is_live)
{
    size_t count = 0;
    for (struct slice line; slice_take_until(&text, '\n', &line);)
        count++;
    return count + (text.len > 0 && !is_live);
}

/* Two rotated files and the live one. */
static void check_reader(struct slice input)
{
    static const char *const names[] = { "read.2", "read.1", "read" };
    size_t expected = 0, count = 0;
    bool is_packed = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct slice content = take_part(&input, SEPARATOR);
        put(names[i], content);
        expected += count_lines(content, i + 1 == COUNT_OF(names));
        is_packed |= slice_starts_with(content, SLICE("\x1f\x8b"));
    }
    struct error error;
    struct log_reader *reader = log_reader_open(rig_file("read").text, &error);
    SUCCEEDS(reader, error);
    struct log_line line;
    enum log_read read;
    for (; (read = log_reader_next(reader, &line, &error)) == LOG_LINE; count++)
        HOLDS(!slice_has(line.text, '\n'));
    HOLDS(is_packed || (read == LOG_END && count == expected));
    log_reader_close(reader);
}

static size_t take_offset(struct slice *input, struct slice text)
{
    size_t high = take_byte(input);
    return (high << 8 | take_byte(input)) % (text.len + 1);
}

/* The rest of the input says which spans of a true log make up the forgery, and what stands between them. */
static void check_forgery(struct slice input)
{
    struct buffer *written = scratch(), *forged = scratch();
    struct checkpoint head = { 0 };
    for (struct slice paths = take_part(&input, SEPARATOR); paths.len > 0;) {
        size_t start = written->len;
        audit_line_begin(written, "2030-01-02T03:04:05.678Z", "request");
        audit_line_slice(written, "path", slice_next(&paths, '\n'));
        struct hmac_key prepared;
        hmac_key_prepare(&prepared, &key);
        chain_append(&prepared, &head, false, start, written);
    }
    struct slice truth = buffer_slice(written);
    for (struct slice rest = truth; rest.len > 0 || input.len > 0;) {
        struct slice step = take_part(&input, SEPARATOR);
        size_t kept_len = step.len > 0 ? take_offset(&step, rest) : rest.len;
        buffer_add(forged, slice_head(rest, kept_len));
        rest = slice_from(truth, step.len > 0 ? take_offset(&step, truth) : truth.len);
        buffer_add(forged, step);
    }
    put("verify", buffer_slice(forged));

    struct verification found;
    struct error error;
    struct slice surplus = buffer_slice(forged);
    bool is_intact =
        log_verify(rig_file("verify").text, &key, &head, &found, &error) && found.result == LOG_INTACT;
    HOLDS(slice_starts_with(surplus, SLICE("\x1f\x8b")) ||
          is_intact == (slice_skip(&surplus, truth) && !slice_has(surplus, '\n')));
}

static bool is_visible(char c)
{
    return c > 0x20 && c < 0x7f;
}

static void write_rule(const json_t *rule, struct buffer *out)
{
    static const char *const keys[] = { "host",       "method",  "path",     "git_ref",
                                        "git_delete", "graphql", "mcp_tool", "websocket" };
    buffer_printf(out, "[rule %s]\n", text_at(rule, "name"));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *items = json_object_get(rule, keys[i]);
        for (size_t j = 0; j < json_array_size(items); j++) {
            struct slice item = slice_of_json(json_array_get(items, j));
            HOLDS(slice_all(item, is_visible) && !slice_has(item, ','));
            HOLDS(strcmp(keys[i], "path") == 0 || !slice_has(item, '*'));
            buffer_printf(out, "%s = %.*s\n", keys[i], SLICE_ARG(item));
        }
    }
}

/* Whatever the lines say, they can be replayed, and what is learned from them loads. */
static void check_lessons(struct slice input)
{
    static struct rig *rig;
    rig = rig ? rig : rig_renew();
    const struct state *state = &rig->control.state;
    json_t *lessons = json_object();
    while (input.len > 0) {
        json_t *line = view_parse(slice_next(&input, '\n'), JSON_ALLOW_NUL, NULL);
        learn_from(lessons, line, state->policy);
        if (logged_is_policy_decision(line)) {
            logged_write_url(line, scratch());
            replay(state, line, 0);
        }
        json_decref(line);
    }
    struct buffer *text = scratch();
    json_t *rules = learn_finish(lessons, state->policy);
    for (size_t i = 0; i < json_array_size(rules); i++)
        write_rule(json_array_get(rules, i), text);
    policy_free(policy_of(buffer_string(text)));
    json_decref(rules);
    json_decref(lessons);
}

/* Any text can be parsed. A true line gives its own node and seq, whatever its path says. */
static void check_copy(struct slice input)
{
    struct copied_line copied;
    if (copied_line_parse((struct log_line){ .text = input }, &copied))
        HOLDS(copied.line.text.len <= input.len && strnlen(copied.node.text, NAME_SIZE) < NAME_SIZE);

    struct buffer *written = scratch();
    struct hmac_key prepared;
    struct checkpoint head = { 0 };
    hmac_key_prepare(&prepared, &key);
    audit_line_begin(written, "2030-01-02T03:04:05.678Z", "request");
    audit_line_slice(written, "path", input);
    audit_line_text(written, "node", "gate-1");
    chain_append(&prepared, &head, false, 0, written);
    HOLDS(copied_line_parse((struct log_line){ .text = slice_first_line(buffer_slice(written)) }, &copied));
    HOLDS(copied.is_log_line && copied.self.seq == 1 && strcmp(copied.node.text, "gate-1") == 0);
}

void fuzz_log(struct slice input)
{
    static void (*const checks[])(struct slice) = { check_reader, check_forgery, check_lessons, check_copy };
    checks[(take_byte(&input) - '0') % COUNT_OF(checks)](input);
}
