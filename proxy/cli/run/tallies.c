#include "tallies.h"

#include "keygate/admin/views.h"

static json_t *find_row(const json_t *rows, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (text_is(row, "name", text_at(wanted, "name")) && text_is(row, "what", text_at(wanted, "what")) &&
            text_is(row, "code", text_at(wanted, "code")))
            return row;
    }
    return NULL;
}

static void add_numbers(json_t *sum, json_t *earlier)
{
    const char *key;
    json_t *value;
    json_object_foreach(earlier, key, value) {
        json_t *own = json_object_get(sum, key);
        if (json_is_integer(own) && json_is_integer(value))
            json_integer_set(own, json_integer_value(own) + json_integer_value(value));
        else if (json_is_number(value))
            json_object_set_new(sum, key, json_real(json_number_value(own) + json_number_value(value)));
    }
}

static void add_rows(json_t *rows, const json_t *earlier)
{
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        json_t *row = json_array_get(earlier, i), *own = find_row(rows, row);
        if (own)
            add_numbers(own, row);
        else
            json_array_append(rows, row);
    }
}

void tallies_add(json_t *sum, const json_t *earlier)
{
    static const char *const parts[] = { "allowed", "refused", "queued", "mocked", "usage" };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        json_t *own = json_object_get(sum, parts[i]), *part = json_object_get(earlier, parts[i]), *rows;
        const char *key;
        add_numbers(own, part);
        json_object_foreach(part, key, rows)
            add_rows(json_object_get(own, key), rows);
    }
}
