#include "support.h"

#include "keygate/audit/line.h"
#include "keygate/audit/verify.h"
#include "keygate/audit/writer.h"

#include <jansson.h>
#include <sys/stat.h>

#define DRAFT "{\"time\":\"t\",\"event\":\"admin\"\n"

static const struct digest key = { "a made-up audit key" };
static const struct checkpoint no_checkpoint;

/* Opens the log as after a crash that lost the checkpoint, so the chain must go on from the log itself. */
static struct checkpoint append(const char *path, struct slice lines)
{
    struct audit *audit = audit_open(path, -1, &key, &no_checkpoint);
    struct checkpoint head;
    struct error error;
    CHECK(audit_write(audit, lines, SLICE(""), &error) && audit_sync(audit, &head, &error), error.text);
    audit_close(audit);
    return head;
}

static struct verification verify(const char *path, struct checkpoint checkpoint)
{
    struct verification verification;
    struct error error;
    CHECK(log_verify(path, &key, &checkpoint, &verification, &error), error.text);
    return verification;
}

TEST(the_first_altered_line_is_named)
{
    /* Each digit is a line of the true log, and x is line 2 with one byte changed. */
    static const struct {
        const char *order;
        unsigned result;
        uint64_t line;
    } rows[] = {
        { "1234", LOG_INTACT, 0 },   { "1x34", LOG_EDITED, 2 }, { "134", LOG_REMOVED, 2 },
        { "234", LOG_REMOVED, 1 },   { "1324", LOG_MOVED, 2 },  { "12234", LOG_MOVED, 3 },
        { "123", LOG_TAIL_LOST, 4 }, { "", LOG_TAIL_LOST, 1 },
    };
    struct file_path path = file_path_join(*state, "log");
    struct checkpoint head = append(path.text, SLICE(DRAFT DRAFT DRAFT DRAFT));
    struct buffer log = content_of(path.text);
    size_t len = log.len / 4;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer altered = { 0 };
        for (const char *c = rows[i].order; *c; c++) {
            size_t index = *c == 'x' ? 1 : (size_t)(*c - '1');
            buffer_add(&altered, slice_head(slice_from(buffer_slice(&log), index * len), len));
            if (*c == 'x' && altered.data)
                altered.data[altered.len - len + strlen("{\"time\":\"")] = 'x';
        }
        write_file(path.text, buffer_slice(&altered));
        struct verification found = verify(path.text, head);
        CHECK(found.result == rows[i].result && (!rows[i].line || found.line == rows[i].line), rows[i].order);
        buffer_free(&altered);
    }
    buffer_free(&log);
}

TEST(a_line_is_authentic_only_unchanged_and_under_its_key)
{
    struct checkpoint head = { 0 };
    struct buffer out = { 0 };
    struct chained chained;
    buffer_add_text(&out, "{\"a\":1");
    struct hmac_key prepared;
    hmac_key_prepare(&prepared, &key);
    chain_append(&prepared, &head, false, 0, &out);
    struct slice line = slice_head(buffer_slice(&out), out.len - 1);
    assert_true(chain_parse(line, &chained) && chain_is_authentic(&key, line));
    assert_false(chain_is_authentic(&(struct digest){ "another" }, line));
    for (size_t i = 0; i < line.len; i++) {
        out.data[i] ^= 1;
        assert_false(chain_parse(line, &chained) && chain_is_authentic(&key, line));
        out.data[i] ^= 1;
    }
    buffer_free(&out);
}

TEST(the_chain_goes_on_across_restarts_and_rotation)
{
    struct file_path path = file_path_join(*state, "log"), old = file_path_join(*state, "log.1");
    append(path.text, SLICE(DRAFT));
    append(path.text, SLICE(DRAFT));
    assert_int_equal(rename(path.text, old.text), 0);
    struct checkpoint head = append(path.text, SLICE(DRAFT));
    struct verification found = verify(path.text, head);
    assert_true(found.result == LOG_INTACT && found.first_seq == 1 && found.last_seq == 3);
    assert_int_equal(remove(old.text), 0);
    found = verify(path.text, head);
    assert_true(found.result == LOG_INTACT && found.first_seq == 3);
}

TEST(a_line_torn_by_a_crash_is_dropped)
{
    struct file_path path = file_path_join(*state, "log");
    append(path.text, SLICE(DRAFT DRAFT));
    struct buffer log = content_of(path.text);
    write_file(path.text, slice_head(buffer_slice(&log), log.len - 20));
    struct verification found = verify(path.text, append(path.text, SLICE(DRAFT)));
    assert_true(found.result == LOG_INTACT && found.last_seq == 2);
    buffer_free(&log);
}

TEST(an_unwritable_log_is_unhealthy_and_keeps_only_reports)
{
    struct file_path folder = file_path_join(*state, "later"), path = file_path_join(folder.text, "log");
    struct audit *audit = audit_open(path.text, -1, &key, &no_checkpoint);
    struct error error;
    assert_false(audit_write(audit, SLICE(DRAFT DRAFT), SLICE(DRAFT), &error));
    assert_false(audit_is_healthy(audit, &error));
    assert_int_equal(mkdir(folder.text, 0700), 0);
    assert_true(audit_write(audit, SLICE(""), SLICE(""), &error));
    assert_true(audit_is_healthy(audit, &error));
    audit_close(audit);
    assert_int_equal(verify(path.text, no_checkpoint).last_seq, 1);
}

TEST(a_line_is_valid_json_whatever_bytes_it_was_given)
{
    struct file_path path = file_path_join(*state, "log");
    struct buffer lines = { 0 };
    audit_line_begin(&lines, "t", "request");
    audit_line_text(&lines, "rule", NULL);
    for (size_t i = 0; i < 256; i++)
        audit_line_item(&lines, "bytes", i, (struct slice){ &(char){ (char)i }, 1 });
    audit_line_end(&lines);
    append(path.text, buffer_slice(&lines));
    json_t *line = json_load_file(path.text, JSON_ALLOW_NUL, NULL), *bytes = json_object_get(line, "bytes");
    assert_int_equal(json_array_size(bytes), 256);
    assert_string_equal(json_string_value(json_array_get(bytes, '\n')), "\n");
    assert_string_equal(json_string_value(json_array_get(bytes, 0xff)), "\xef\xbf\xbd");
    assert_null(json_object_get(line, "rule"));
    json_decref(line);
    buffer_free(&lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(the_first_altered_line_is_named),
        cmocka_unit_test(a_line_is_authentic_only_unchanged_and_under_its_key),
        TEST_IN_FOLDER(the_chain_goes_on_across_restarts_and_rotation),
        TEST_IN_FOLDER(a_line_torn_by_a_crash_is_dropped),
        TEST_IN_FOLDER(an_unwritable_log_is_unhealthy_and_keeps_only_reports),
        TEST_IN_FOLDER(a_line_is_valid_json_whatever_bytes_it_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
