/* What the unit tests share: cmocka, checks that name the failing row, and ways to make inputs. */
#pragma once

#include "keygate/http/h1.h"
#include "keygate/os/file.h"
#include "keygate/policy/policy.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* cmocka does not declare that failing never returns; abort() tells the static analyser. */
#define CHECK(condition, row)                                      \
    do {                                                           \
        if (!(condition)) {                                        \
            fail_msg("%s does not hold for: %s", #condition, row); \
            abort();                                               \
        }                                                          \
    } while (0)

#define CHECK_TEXT(actual, expected) check_text(actual, expected, __FILE__, __LINE__)

static inline void check_text(struct slice actual, const char *expected, const char *file, int line)
{
    if (!slice_equal(actual, slice_of(expected)))
        fail_msg("%s:%d: got \"%.*s\", expected \"%s\"", file, line, SLICE_ARG(actual), expected);
}

/* Checks the buffer's content, then frees it. */
#define CHECK_WRITTEN(buffer, expected) (CHECK_TEXT(buffer_slice(buffer), expected), buffer_free(buffer))

static inline bool contains(struct slice text, const char *part)
{
    return slice_find(text, slice_of(part)) < text.len;
}

static inline void add_repeated(struct buffer *out, const char *text, size_t times)
{
    while (times-- > 0)
        buffer_add_text(out, text);
}

static inline struct ip ip_of(const char *text)
{
    struct ip ip;
    CHECK(ip_parse(slice_of(text), &ip), text);
    return ip;
}

static inline struct origin origin_of(const char *url)
{
    struct slice rest = slice_of(url);
    struct origin origin;
    bool tls;
    CHECK(scheme_take(&rest, &tls) && origin_parse(rest, tls, &origin), url);
    return origin;
}

static inline struct request *request_from_head(struct slice head, const struct origin *tunnel)
{
    struct h1_request parsed;
    h1_parse_request(head, &parsed);
    struct request *request = request_new(&parsed.parts, tunnel);
    CHECK(request, "request_new");
    return request;
}

/* `line` is "METHOD URL". Each of `fields` ends with CRLF. Host and Content-Length are added. */
static inline struct request *request_of(const char *line, const char *fields, size_t body_len)
{
    struct slice host = slice_from(slice_of(line), slice_find(slice_of(line), SLICE("://")) + 3);
    struct buffer head = { 0 };
    host = slice_next(&host, '/');
    buffer_printf(&head, "%s HTTP/1.1\r\nHost: %.*s\r\n%s", line, SLICE_ARG(host), fields ? fields : "");
    if (body_len > 0)
        buffer_printf(&head, "Content-Length: %zu\r\n", body_len);
    buffer_add_text(&head, "\r\n");
    struct request *request = request_from_head(buffer_slice(&head), NULL);
    buffer_free(&head);
    return request;
}

static inline struct policy *policy_of(struct slice text)
{
    struct diagnostics diagnostics = { 0 };
    struct policy *policy = policy_compile("/conf/keygate.ini", text, &diagnostics);
    CHECK(policy, diagnostics.items[0].message);
    diagnostics_free(&diagnostics);
    return policy;
}

/* A cmocka fixture whose state is the path of an empty folder. */
#define TEST_IN_FOLDER(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

static inline int make_folder(void **state)
{
    static struct file_path folder;
    folder = file_path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "keygate-unit-XXXXXX");
    *state = mkdtemp(folder.text);
    return *state ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status;
    (void)kind;
    (void)position;
    return remove(path);
}

static inline int remove_folder(void **state)
{
    return nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline struct buffer content_of(const char *path)
{
    struct buffer content = { 0 };
    struct error error;
    CHECK(file_read(path, &content, &error), error.text);
    return content;
}

static inline void write_file(const char *path, struct slice content)
{
    struct error error;
    CHECK(file_replace(path, content, 0600, &error), error.text);
}
