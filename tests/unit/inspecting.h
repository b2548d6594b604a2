/* What the tests of body readers share: a request with its body, tables of readings, and their mutations. */
#pragma once

#include "mutation.h"

#include "keygate/inspect/operations.h"

#define TYPED(type) "Content-Type: " type "\r\n"
#define AS_JSON TYPED("application/json")

/* How an obstacle is written in a table. */
#define UNSEEN "(unseen)"
#define OTHER_TYPE "(other type)"
#define UNREADABLE "(unreadable)"

enum { INSPECTION_LIMIT = 1024 * 1024 };

struct specimen {
    struct request *request;
    char *body;
    struct inspection inspection;
};

/* `line` may be NULL for a plain POST. The whole body has come. */
static inline struct specimen specimen_of(const char *line, const char *fields, struct slice body)
{
    struct specimen specimen = { .request =
                                     request_of(line ? line : "POST https://a.test/", fields, body.len),
                                 .body = exact_copy(body) };
    specimen.inspection = inspection_start(specimen.request, INSPECTION_LIMIT);
    inspection_receive(&specimen.inspection, (struct slice){ specimen.body, body.len }, true);
    return specimen;
}

static inline void specimen_free(struct specimen *specimen)
{
    inspection_free(&specimen->inspection);
    free(specimen->request);
    free(specimen->body);
}

static inline const char *obstacle_text(struct obstacle obstacle)
{
    static const char *const texts[] = { "", UNSEEN, OTHER_TYPE, UNREADABLE, UNREADABLE };
    CHECK(obstacle.cause || obstacle.kind <= OBSTACLE_UNSEEN, "a refusal's cause");
    return texts[obstacle.kind];
}

/* Checks the buffer's content, names `row` if it differs, and frees it. */
static inline void check_outcome(struct buffer *out, const char *expected, const char *row)
{
    if (!slice_equal(buffer_slice(out), slice_of(expected)))
        fail_msg("got \"%s\", expected \"%s\", for: %s", buffer_string(out), expected, row);
    buffer_free(out);
}

/* The names with spaces between them, or the obstacle. */
static inline struct buffer describe_names(struct obstacle obstacle, struct slice names)
{
    struct buffer out = { 0 };
    buffer_add_text(&out, obstacle_text(obstacle));
    while (!obstacle.kind && names.len > 0) {
        buffer_add(&out, slice_next(&names, '\0'));
        buffer_add_text(&out, names.len > 0 ? " " : "");
    }
    return out;
}

static inline struct buffer describe_operations(struct inspection *inspection, enum protocol protocol)
{
    struct slice names;
    struct obstacle obstacle = inspection_operations(inspection, protocol, &names);
    size_t count = 0;
    for (size_t i = 0; i < names.len; i++)
        count += names.ptr[i] == '\0';
    assert_int_equal(count, obstacle.kind ? 0 : inspection->operations[protocol].count);
    return describe_names(obstacle, names);
}

static inline struct buffer read_as(enum protocol protocol, const char *line, const char *fields,
                                    struct slice body)
{
    struct specimen specimen = specimen_of(line, fields, body);
    struct buffer out = describe_operations(&specimen.inspection, protocol);
    specimen_free(&specimen);
    return out;
}

static inline void check_reading(enum protocol protocol, const char *line, const char *fields,
                                 struct slice body, const char *expected)
{
    struct buffer out = read_as(protocol, line, fields, body), row = { 0 };
    buffer_printf(&row, "%s %.*s", line ? line : "", SLICE_ARG(slice_head(body, 400)));
    check_outcome(&out, expected, buffer_string(&row));
    buffer_free(&row);
}

/* Damaged copies of the body must get an answer, since all of it has come, and must not upset a sanitizer. */
static inline void check_mutations(enum protocol protocol, const char *line, const char *fields,
                                   struct slice body)
{
    struct dice dice = { body.len };
    for (size_t i = 0; i < MUTATIONS; i++) {
        struct buffer damaged = mutation_of(&dice, body);
        struct buffer out = read_as(protocol, line, fields, buffer_slice(&damaged));
        CHECK(!slice_equal(buffer_slice(&out), SLICE(UNSEEN)), buffer_string(&damaged));
        buffer_free(&out);
        buffer_free(&damaged);
    }
}

struct body_row {
    const char *body, *outcome;
};

#define CHECK_BODIES(protocol, fields, rows) check_bodies(protocol, fields, rows, COUNT_OF(rows))

/* Each row is also the seed of some mutations. */
static inline void check_bodies(enum protocol protocol, const char *fields, const struct body_row *rows,
                                size_t count)
{
    for (size_t i = 0; i < count; i++) {
        check_reading(protocol, NULL, fields, slice_of(rows[i].body), rows[i].outcome);
        check_mutations(protocol, NULL, fields, slice_of(rows[i].body));
    }
}
