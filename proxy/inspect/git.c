#include "keygate/inspect/git.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/operations.h"

enum { LENGTH_DIGITS = 4, SHA1_DIGITS = 40, SHA256_DIGITS = 64, REF_MAX = 4096, SIDEBAND_PIECE = 995 };
enum band { BAND_DATA = 1, BAND_PROGRESS };

#define MALFORMED OBSTACLE(UNREADABLE, "the push's commands are malformed")
#define BAD_CERTIFICATE OBSTACLE(UNREADABLE, "the signed push's certificate is malformed")
#define SIGNATURE_START SLICE("-----BEGIN ")

bool git_path_is_push(struct slice path)
{
    while (slice_ends_with(path, SLICE("/")))
        path.len--;
    return slice_ends_with_nocase(path, SLICE("/git-receive-pack"));
}

bool git_type_is_push(const struct request *request)
{
    return media_is(request->fields, SLICE("application/x-git-receive-pack-request"));
}

bool git_is_client(const struct request *request)
{
    const struct field *agent = fields_find(request->fields, SLICE("user-agent"));
    return agent && slice_starts_with(agent->value, SLICE("git/"));
}

bool git_asks_for_refs(const struct request *request)
{
    return slice_ends_with(request->path, SLICE("/info/refs")) && git_is_client(request);
}

/* `line->ptr` is NULL for a flush. */
static struct obstacle take_packet(struct slice *rest, struct slice *line)
{
    struct slice digits;
    uint64_t len;
    *line = (struct slice){ 0 };
    if (!slice_take(rest, LENGTH_DIGITS, &digits))
        return OBSTACLE(UNSEEN, NULL);
    if (!hex_to_number(digits, &len))
        return MALFORMED;
    if (len == 0)
        return NO_OBSTACLE;
    if (len < LENGTH_DIGITS)
        return MALFORMED;
    return slice_take(rest, len - LENGTH_DIGITS, line) ? NO_OBSTACLE : OBSTACLE(UNSEEN, NULL);
}

/* The same, without the newline that may end it. */
static struct obstacle take_line(struct slice *rest, struct slice *line)
{
    struct obstacle obstacle = take_packet(rest, line);
    line->len -= slice_ends_with(*line, SLICE("\n"));
    return obstacle;
}

static bool is_zero(char c)
{
    return c == '0';
}

static bool is_object_id(struct slice text)
{
    return (text.len == SHA1_DIGITS || text.len == SHA256_DIGITS) && slice_all(text, ascii_is_hex);
}

static bool is_ref_character(char c)
{
    return (unsigned char)c > ' ' && !ascii_is_one_of(c, "\x7f~^:?*[\\");
}

/* Those of git-check-ref-format's rules that keep one name from meaning another. */
static bool is_ref(struct slice name)
{
    static const char *const forbidden[] = { "..", "//", "/.", "@{" };
    if (name.len > REF_MAX || !slice_all(name, is_ref_character))
        return false;
    if (!slice_starts_with(name, SLICE("refs/")) || slice_ends_with(name, SLICE("/")))
        return false;
    for (size_t i = 0; i < COUNT_OF(forbidden); i++) {
        if (slice_find(name, slice_of(forbidden[i])) < name.len)
            return false;
    }
    return true;
}

static bool offers(struct slice capabilities, struct slice name)
{
    return slice_find(capabilities, name) < capabilities.len;
}

static struct git_command split_command(struct slice line)
{
    struct git_command command = { .ref = slice_next(&line, '\0') };
    command.old = slice_next(&command.ref, ' ');
    command.new = slice_next(&command.ref, ' ');
    command.change = slice_all(command.new, is_zero)   ? GIT_DELETES
                     : slice_all(command.old, is_zero) ? GIT_CREATES
                                                       : GIT_UPDATES;
    return command;
}

static bool starts_with_object_id(struct slice line)
{
    return is_object_id(slice_next(&line, ' '));
}

bool git_take_command(struct slice *rest, struct git_command *command)
{
    struct slice line;
    do {
        if (take_line(rest, &line).kind || !line.ptr)
            return false;
    } while (!starts_with_object_id(line));
    *command = split_command(line);
    return true;
}

/* The state of one reading of what comes before the pack. */
struct push_reader {
    struct slice rest;
    struct inspection *inspection;
    struct operations *operations;
    bool has_options, is_signed;
};

static void add_option(struct push_reader *reader, struct slice option)
{
    buffer_add(&reader->inspection->push.options, option);
    buffer_add_byte(&reader->inspection->push.options, '\0');
}

static struct obstacle read_command(struct push_reader *reader, struct slice line)
{
    struct git_command command = split_command(line);
    if (!is_object_id(command.old) || !is_object_id(command.new) || command.old.len != command.new.len ||
        !is_ref(command.ref))
        return MALFORMED;
    return operations_add(reader->operations, command.change == GIT_DELETES ? GIT_DELETE_PREFIX : SLICE(""),
                          command.ref);
}

/* git joins a certificate's packets and splits them again at newlines, so each must be one whole line. */
static struct obstacle take_certificate_line(struct slice *rest, struct slice *line)
{
    struct obstacle obstacle = take_packet(rest, line);
    if (obstacle.kind)
        return obstacle;
    if (!slice_ends_with(*line, SLICE("\n")))
        return BAD_CERTIFICATE;
    line->len--;
    return slice_has(*line, '\n') || slice_has(*line, '\0') ? BAD_CERTIFICATE : NO_OBSTACLE;
}

static struct obstacle read_certificate_head(struct push_reader *reader)
{
    struct slice line;
    struct obstacle obstacle = take_certificate_line(&reader->rest, &line);
    if (obstacle.kind)
        return obstacle;
    if (!slice_equal(line, SLICE("certificate version 0.1")))
        return BAD_CERTIFICATE;
    while (!(obstacle = take_certificate_line(&reader->rest, &line)).kind && line.len > 0) {
        struct slice name = slice_next(&line, ' ');
        if (slice_equal(name, SLICE("push-option")))
            add_option(reader, line);
        else if (!slice_equal(name, SLICE("pusher")) && !slice_equal(name, SLICE("pushee")) &&
                 !slice_equal(name, SLICE("nonce")))
            return BAD_CERTIFICATE;
    }
    return obstacle;
}

/* git takes all that precedes the last start of a signature for commands, so there may be only one. */
static struct obstacle skip_signature(struct slice *rest)
{
    struct obstacle obstacle;
    struct slice line;
    while (!(obstacle = take_certificate_line(rest, &line)).kind &&
           !slice_equal(line, SLICE("push-cert-end"))) {
        if (slice_starts_with(line, SIGNATURE_START) || starts_with_object_id(line))
            return BAD_CERTIFICATE;
    }
    return obstacle;
}

/* A certificate has a head, an empty line, all of the push's commands, and a signature for the origin to
 * check. */
static struct obstacle read_certificate(struct push_reader *reader)
{
    if (reader->operations->count > 0)
        return BAD_CERTIFICATE;
    reader->is_signed = true;
    struct obstacle obstacle = read_certificate_head(reader);
    if (obstacle.kind)
        return obstacle;
    struct slice line;
    while (!(obstacle = take_certificate_line(&reader->rest, &line)).kind) {
        if (slice_starts_with(line, SIGNATURE_START))
            return reader->operations->count > 0 ? skip_signature(&reader->rest) : BAD_CERTIFICATE;
        if ((obstacle = read_command(reader, line)).kind)
            break;
    }
    return obstacle;
}

/* git takes capabilities from any command, not only the first. */
static struct obstacle read_line(struct push_reader *reader, struct slice line)
{
    if (reader->is_signed)
        return BAD_CERTIFICATE;
    if (slice_skip(&line, SLICE("shallow ")))
        return is_object_id(line) ? NO_OBSTACLE : MALFORMED;
    struct slice capabilities = line, command = slice_next(&capabilities, '\0');
    reader->inspection->push.wants_report |= offers(capabilities, SLICE("report-status"));
    reader->inspection->push.wants_sideband |= offers(capabilities, SLICE("side-band"));
    reader->has_options |= offers(capabilities, SLICE("push-options"));
    return slice_equal(command, SLICE("push-cert")) ? read_certificate(reader)
                                                    : read_command(reader, command);
}

/* A signed push has its options twice, and the origin could act on either list. */
static struct obstacle read_options(struct push_reader *reader)
{
    struct buffer *options = &reader->inspection->push.options;
    size_t signed_len = options->len;
    struct obstacle obstacle = NO_OBSTACLE;
    struct slice line;
    while (reader->has_options && !(obstacle = take_line(&reader->rest, &line)).kind && line.ptr)
        add_option(reader, line);
    if (options->failed)
        return NO_MEMORY_TO_INSPECT;
    if (obstacle.kind || !reader->is_signed)
        return obstacle;
    struct slice both = buffer_slice(options);
    if (!slice_equal(slice_head(both, signed_len), slice_from(both, signed_len)))
        return OBSTACLE(UNREADABLE, "the push's options differ from those in its certificate");
    buffer_truncate(options, signed_len);
    return NO_OBSTACLE;
}

static struct obstacle read_commands(struct inspection *inspection, struct slice content,
                                     struct operations *operations)
{
    struct push_reader reader = { .rest = content, .inspection = inspection, .operations = operations };
    struct obstacle obstacle;
    struct slice line;
    buffer_truncate(&inspection->push.options, 0);
    while (!(obstacle = take_line(&reader.rest, &line)).kind && line.ptr) {
        if ((obstacle = read_line(&reader, line)).kind)
            return obstacle;
    }
    if (obstacle.kind)
        return obstacle;
    if (operations->count > 0)
        return read_options(&reader);
    /* A probe passes any rule for refs, so nothing may follow it. */
    return reader.rest.len > 0 ? MALFORMED : inspection->is_whole ? NO_OBSTACLE : OBSTACLE(UNSEEN, NULL);
}

struct obstacle git_read_push(struct inspection *inspection, struct operations *operations)
{
    if (!git_type_is_push(inspection->request) && !inspection->is_recalled)
        return OBSTACLE(OTHER_TYPE, "a rule reads a git push, and the Content-Type is another");
    struct slice content;
    size_t most = size_min(inspection->limit, BUFFER_DEFAULT_CAP);
    struct obstacle obstacle = inspection_content_so_far(inspection, &content);
    if (!obstacle.kind)
        obstacle = read_commands(inspection, slice_head(content, most), operations);
    if (obstacle.kind != OBSTACLE_UNSEEN)
        return obstacle;
    if (content.len > most || inspection->received.len > most)
        return OBSTACLE(UNREADABLE, "the push's commands are too long");
    return inspection->is_whole ? MALFORMED : obstacle;
}

static void write_line(struct slice lead, struct slice text, struct buffer *out)
{
    buffer_printf(out, "%04zx", LENGTH_DIGITS + lead.len + text.len);
    buffer_add(out, lead);
    buffer_add(out, text);
}

void git_write_flush(struct buffer *out)
{
    buffer_add(out, SLICE("0000"));
}

static void write_band(enum band band, struct slice bytes, struct buffer *out)
{
    for (; bytes.len > 0; bytes = slice_from(bytes, SIDEBAND_PIECE))
        write_line((struct slice){ &(char){ (char)band }, 1 }, slice_head(bytes, SIDEBAND_PIECE), out);
}

static void write_report(struct slice names, struct slice reason, struct buffer *out)
{
    write_line(SLICE(""), SLICE("unpack ok\n"), out);
    while (names.len > 0) {
        struct slice ref = slice_next(&names, '\0');
        slice_skip(&ref, GIT_DELETE_PREFIX);
        if (reason.len == 0)
            buffer_printf(out, "%04zxok %.*s\n", LENGTH_DIGITS + sizeof "ok " + ref.len, SLICE_ARG(ref));
        else
            buffer_printf(out, "%04zxng %.*s %.*s\n", LENGTH_DIGITS + sizeof "ng  " + ref.len + reason.len,
                          SLICE_ARG(ref), SLICE_ARG(reason));
    }
    git_write_flush(out);
}

bool git_write_report(const struct inspection *inspection, struct slice reason, struct slice detail,
                      struct buffer *out)
{
    struct slice names;
    if (inspection_protocol(inspection, &names) != PROTOCOL_GIT)
        return false;
    /* git shows nothing of a probe's answer. If it succeeds, the push follows, and that can be told why. */
    if (names.len == 0)
        return git_is_client(inspection->request);
    if (!inspection->push.wants_report)
        return false;
    if (!inspection->push.wants_sideband) {
        write_report(names, reason, out);
        return true;
    }
    struct buffer report = { .cap = out->cap };
    write_report(names, reason, &report);
    write_band(BAND_PROGRESS, detail, out);
    write_band(BAND_PROGRESS, SLICE("\n"), out);
    write_band(BAND_DATA, buffer_slice(&report), out);
    git_write_flush(out);
    out->failed |= report.failed;
    buffer_free(&report);
    return true;
}

void git_write_command(struct slice refspec, struct buffer *out)
{
    bool deletes = slice_skip(&refspec, SLICE(":"));
    buffer_printf(out, "%04zx%040d %040d %.*s", LENGTH_DIGITS + 2 * (SHA1_DIGITS + 1) + refspec.len, 1,
                  deletes ? 0 : 2, SLICE_ARG(refspec));
}
