#include "keygate/http/message.h"

bool is_token(struct slice text)
{
    /* RFC 9110, section 5.6.2. Each byte that may stand in a token is at its own place here. */
    static const char allowed[256] = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
                                     "\0!\0#$%&'\0\0*+\0-.\0"
                                     "0123456789\0\0\0\0\0\0"
                                     "\0ABCDEFGHIJKLMNOPQRSTUVWXYZ\0\0\0^_"
                                     "`abcdefghijklmnopqrstuvwxyz\0|\0~";
    for (size_t i = 0; i < text.len; i++) {
        if (!allowed[(unsigned char)text.ptr[i]])
            return false;
    }
    return text.len > 0;
}

bool is_field_value(struct slice text)
{
    if (slice_is_printable(text))
        return true;
    unsigned char bad = 0; /* no branch and no early exit, so that the loop is vectorised */
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        bad |= (unsigned char)(((c < ' ') & (c != '\t')) | (c == 0x7f));
    }
    return !bad;
}

bool field_name_fits(struct slice name, struct slice wanted)
{
    bool is_prefix = slice_ends_with(wanted, SLICE("*"));
    wanted.len -= is_prefix;
    return field_name_resembles(is_prefix ? slice_head(name, wanted.len) : name, wanted);
}

bool field_describes_content(struct slice name)
{
    static const char *const names[] = { "content-encoding",
                                         "content-md5",
                                         "content-digest",
                                         "repr-digest",
                                         "digest",
                                         "x-amz-content-sha256",
                                         "x-amz-sdk-checksum-algorithm" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_equal_nocase(name, slice_of(names[i])))
            return true;
    }
    return slice_skip_nocase(&name, SLICE("x-amz-checksum-"));
}

const struct field *fields_find(struct fields fields, struct slice name)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (slice_equal_nocase(fields.items[i].name, name))
            return &fields.items[i];
    }
    return NULL;
}

size_t fields_count(struct fields fields, struct slice name)
{
    size_t count = 0;
    for (size_t i = 0; i < fields.count; i++)
        count += slice_equal_nocase(fields.items[i].name, name);
    return count;
}

bool fields_list_has(struct fields fields, struct slice name, struct slice item)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (!slice_equal_nocase(fields.items[i].name, name))
            continue;
        for (struct slice rest = fields.items[i].value; rest.len > 0;) {
            if (slice_equal_nocase(slice_trim(slice_next(&rest, ',')), item))
                return true;
        }
    }
    return false;
}

void fields_remove(struct fields *fields, bool (*unwanted)(struct slice name))
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!unwanted(fields->items[i].name))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

bool field_is_hop_by_hop(struct slice name)
{
    return name.len == 0 || field_name_resembles(name, SLICE("connection")) ||
           field_name_resembles(name, SLICE("content-length")) ||
           field_name_resembles(name, SLICE("keep-alive")) ||
           field_name_resembles(name, SLICE("proxy-authenticate")) ||
           field_name_resembles(name, SLICE("proxy-authorization")) ||
           field_name_resembles(name, SLICE("proxy-connection")) || field_name_resembles(name, SLICE("te")) ||
           field_name_resembles(name, SLICE("transfer-encoding")) ||
           field_name_resembles(name, SLICE("upgrade"));
}

/* Marks the fields that one Connection header lists, by taking their names away. */
static void blank_listed(struct fields fields, struct slice list)
{
    while (list.len > 0) {
        struct slice listed = slice_trim(slice_next(&list, ','));
        if (field_is_hop_by_hop(listed))
            continue;
        for (size_t i = 0; i < fields.count; i++) {
            if (slice_equal_nocase(fields.items[i].name, listed))
                fields.items[i].name.len = 0;
        }
    }
}

void fields_remove_hop_by_hop(struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal_nocase(fields->items[i].name, SLICE("connection")))
            blank_listed(*fields, fields->items[i].value);
    }
    fields_remove(fields, field_is_hop_by_hop);
}

bool fields_say_grpc(struct fields fields)
{
    const struct field *field = fields_find(fields, SLICE("content-type"));
    struct slice type = field ? field->value : SLICE("");
    if (!slice_skip_nocase(&type, SLICE("application/grpc")))
        return false;
    slice_skip_nocase(&type, SLICE("-web"));
    return type.len == 0 || ascii_is_one_of(type.ptr[0], "+; ");
}

const char *status_reason(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        { 200, "OK" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 407, "Proxy Authentication Required" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 413, "Content Too Large" },
        { 414, "URI Too Long" },
        { 415, "Unsupported Media Type" },
        { 426, "Upgrade Required" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i].status == status)
            return reasons[i].reason;
    }
    return "";
}
