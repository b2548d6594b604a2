#include "keygate/inspect/inspection.h"

#include "keygate/http/coding.h"
#include "keygate/http/query.h"
#include "keygate/inspect/media.h"

enum {
    DECODING_STEP = 64 * 1024,

    EFFORT_EACH_BYTE = 8, /* of max_inspect, is what one request may take */
    EFFORT_AT_LEAST = 256 * 1024 * 1024,
    EFFORT_WHEN_HURRIED = 3 * 1024 * 1024,
    EFFORT_EACH_NODE_INDEXED = 16,
    BYTES_INDEXED_AT_ONCE = 16,

    BYTES_EACH_NODE = 8, /* of max_inspect, so that an index takes at most twice that much memory */
    NODES_AT_LEAST = 1024 * 1024,
};

#define TOO_MANY_PARTS OBSTACLE(TOO_LARGE, "the body has too many parts for all the rules that read it")
#define NOT_JSON OBSTACLE(UNREADABLE, "the body is not valid JSON, or nests over 64 deep")
#define TOO_LARGE OBSTACLE(TOO_LARGE, "a rule must read the body, which is larger than max_inspect")

static uint64_t effort_allowed(size_t limit)
{
    uint64_t effort = size_min(limit, UINT32_MAX) * EFFORT_EACH_BYTE;
    return effort > EFFORT_AT_LEAST ? effort : EFFORT_AT_LEAST;
}

struct inspection inspection_start(const struct request *request, size_t limit)
{
    return (struct inspection){ .request = request,
                                .limit = limit,
                                .is_whole = request->length == 0,
                                .effort_max = effort_allowed(limit) };
}

void inspection_rest(struct inspection *inspection)
{
    if (inspection->is_decoded)
        inspection->json_root = SLICE("");
    inspection->is_decoded = false;
    json_memo_clear(&inspection->memo);
    json_index_free(&inspection->json);
    inspection->json_obstacle = NO_OBSTACLE;
    buffer_free(&inspection->clear_pointers);
    buffer_free(&inspection->decoded);
}

void inspection_receive(struct inspection *inspection, struct slice received, bool is_whole)
{
    inspection_rest(inspection);
    inspection->received = received;
    inspection->is_whole = is_whole || inspection->request->length == 0;
    inspection->json_root = SLICE("");
    for (size_t i = 0; i < PROTOCOLS; i++)
        inspection->operations[i].is_read &= inspection->operations[i].obstacle.kind != OBSTACLE_UNSEEN;
}

void inspection_hurry(struct inspection *inspection)
{
    inspection->pace = PACE_HURRIED;
    inspection->effort_max =
        inspection->memo.effort + size_min(inspection_effort_left(inspection), EFFORT_WHEN_HURRIED);
}

bool inspection_stop_hurrying(struct inspection *inspection)
{
    bool answered_all = inspection->pace == PACE_HURRIED;
    inspection->pace = PACE_THOROUGH;
    inspection->effort_max = effort_allowed(inspection->limit);
    if (!answered_all)
        inspection_receive(inspection, inspection->received,
                           inspection->is_whole); /* forgets what was unseen */
    return answered_all;
}

static struct obstacle fall_short(struct inspection *inspection)
{
    inspection->pace = PACE_FELL_SHORT;
    return OBSTACLE(UNSEEN, NULL);
}

static struct obstacle too_much_work(struct inspection *inspection)
{
    return inspection->pace == PACE_THOROUGH ? TOO_MANY_PARTS : fall_short(inspection);
}

size_t inspection_kept_bytes(const struct inspection *inspection)
{
    size_t kept = inspection->push.options.size + inspection->mcp.ids.size + inspection->conclusions.size +
                  inspection->culprits.size + inspection->graphql.id_paths.size;
    for (size_t i = 0; i < PROTOCOLS; i++)
        kept += inspection->operations[i].names.size;
    return kept;
}

void inspection_free(struct inspection *inspection)
{
    inspection_rest(inspection);
    for (size_t i = 0; i < PROTOCOLS; i++)
        buffer_free(&inspection->operations[i].names);
    buffer_free(&inspection->push.options);
    buffer_free(&inspection->mcp.ids);
    buffer_free(&inspection->graphql.id_paths);
    buffer_free(&inspection->conclusions);
    buffer_free(&inspection->culprits);
}

/* Stops once it has passed `enough`. Servers differ on what follows the end of a stream, so nothing may. */
static struct obstacle decode(enum coding coding, struct slice input, bool is_whole, size_t enough,
                              struct buffer *out)
{
    struct decoder *decoder = decoder_new(coding);
    bool is_sound = true, has_ended = false;
    buffer_truncate(out, 0);
    out->cap = enough + 2 * (size_t)DECODING_STEP;
    for (bool moved = true; is_sound && moved && !has_ended && out->len <= enough;) {
        char *room = decoder ? buffer_reserve(out, DECODING_STEP) : NULL;
        size_t before = input.len, produced = 0;
        is_sound = room && decoder_step(decoder, &input, room, DECODING_STEP, &produced);
        buffer_commit(out, produced);
        moved = produced > 0 || input.len < before;
        has_ended = is_sound && decoder_has_ended(decoder);
    }
    decoder_free(decoder);
    if (!decoder || out->failed)
        return NO_MEMORY_TO_INSPECT;
    return is_sound && (out->len > enough || (input.len == 0 && (has_ended || !is_whole)))
               ? NO_OBSTACLE
               : OBSTACLE(UNREADABLE, "the body is not one whole compressed stream");
}

struct obstacle inspection_spend(struct inspection *inspection, uint64_t effort)
{
    inspection->memo.effort += effort;
    return inspection_effort_left(inspection) == 0 ? too_much_work(inspection) : NO_OBSTACLE;
}

static struct obstacle unpack(struct inspection *inspection, size_t enough, struct slice *content)
{
    enum coding coding = coding_of(inspection->request->fields, SLICE("content-encoding"));
    *content = inspection->received;
    if (coding == CODING_IDENTITY || content->len == 0)
        return NO_OBSTACLE;
    if (coding == CODING_UNREADABLE)
        return OBSTACLE(UNREADABLE, "the body's Content-Encoding is not one of gzip, deflate, br and zstd");
    struct obstacle obstacle =
        inspection->is_decoded ? NO_OBSTACLE
                               : decode(coding, *content, inspection->is_whole, enough, &inspection->decoded);
    inspection->is_decoded = !obstacle.kind && inspection->decoded.len <= enough;
    *content = buffer_slice(&inspection->decoded);
    return obstacle;
}

struct obstacle inspection_content_so_far(struct inspection *inspection, struct slice *content)
{
    *content = SLICE("");
    if (inspection->pace != PACE_THOROUGH)
        return fall_short(inspection);
    return unpack(inspection, size_min(inspection->limit, BUFFER_DEFAULT_CAP), content);
}

static struct obstacle whole_content(struct inspection *inspection, struct slice *content)
{
    *content = SLICE("");
    if (inspection->request->length > (int64_t)inspection->limit ||
        inspection->received.len > inspection->limit)
        return TOO_LARGE;
    if (!inspection->is_whole)
        return OBSTACLE(UNSEEN, NULL);
    struct obstacle obstacle = unpack(inspection, inspection->limit, content);
    return content->len > inspection->limit ? TOO_LARGE : obstacle;
}

struct obstacle inspection_content(struct inspection *inspection, struct slice *content)
{
    *content = SLICE("");
    return inspection->pace == PACE_THOROUGH ? whole_content(inspection, content) : fall_short(inspection);
}

static struct obstacle check_type(const struct inspection *inspection, bool type_fits, const char *otherwise)
{
    if (!type_fits)
        return OBSTACLE(OTHER_TYPE, otherwise);
    if (!media_extends_ascii(inspection->request->fields))
        return OBSTACLE(UNREADABLE, "the body's charset is unclear, or is not UTF-8");
    return NO_OBSTACLE;
}

struct obstacle inspection_text(struct inspection *inspection, bool type_fits, const char *otherwise,
                                struct slice *content)
{
    struct obstacle obstacle = inspection_content(inspection, content);
    return obstacle.kind || content->len == 0 ? obstacle : check_type(inspection, type_fits, otherwise);
}

#define NOT_TYPED_AS_JSON "a rule reads JSON, and the Content-Type is another"

static bool names_no_type(struct fields fields)
{
    return media_of(fields) == MEDIA_UNSTATED || media_is(fields, SLICE("application/octet-stream"));
}

/*
 * The body that says that it is JSON or, with `takes_untyped`, says nothing. It has been checked if
 * `json_root` is set.
 */
static struct obstacle json_content(struct inspection *inspection, bool takes_untyped, struct slice *content)
{
    *content = inspection->json_root;
    if (inspection->is_json_untyped && !takes_untyped)
        return OBSTACLE(OTHER_TYPE, NOT_TYPED_AS_JSON);
    if (content->len > 0)
        return NO_OBSTACLE;
    struct obstacle obstacle = whole_content(inspection, content);
    if (obstacle.kind || content->len == 0)
        return obstacle;
    struct fields fields = inspection->request->fields;
    inspection->is_json_untyped = takes_untyped && names_no_type(fields);
    return check_type(inspection, inspection->is_json_untyped || media_of(fields) == MEDIA_JSON,
                      NOT_TYPED_AS_JSON);
}

struct obstacle inspection_json(struct inspection *inspection, struct slice *root)
{
    struct slice content, checked;
    *root = SLICE("");
    if (inspection->pace != PACE_THOROUGH)
        return fall_short(inspection);
    struct obstacle obstacle = json_content(inspection, false, &content);
    if (obstacle.kind || content.len == 0)
        return obstacle;
    if (inspection->json_root.len == 0) {
        if (!json_check(content, &checked))
            return NOT_JSON;
        inspection->json_root = checked;
    }
    *root = inspection->json_root;
    return NO_OBSTACLE;
}

static struct obstacle build_index(struct inspection *inspection, struct slice content)
{
    struct obstacle obstacle = inspection_spend(inspection, content.len / BYTES_INDEXED_AT_ONCE);
    if (obstacle.kind)
        return obstacle;
    size_t most = inspection->limit / BYTES_EACH_NODE > NODES_AT_LEAST ? inspection->limit / BYTES_EACH_NODE
                                                                       : NODES_AT_LEAST;
    most = size_min(most, inspection_effort_left(inspection) / EFFORT_EACH_NODE_INDEXED);
    switch (json_index_build(&inspection->json, content, most)) {
    case JSON_INDEXED:
        inspection->json_root = json_node_text(&inspection->json, inspection->json.nodes);
        return inspection_spend(inspection, inspection->json.count * EFFORT_EACH_NODE_INDEXED);
    case JSON_MALFORMED:
        return NOT_JSON;
    case JSON_TOO_MANY:
        return too_much_work(inspection);
    default:
        return NO_MEMORY_TO_INSPECT;
    }
}

static struct obstacle index_json(struct inspection *inspection, bool takes_untyped, struct slice *root)
{
    struct slice content;
    *root = SLICE("");
    if (inspection->is_json_untyped && !takes_untyped)
        return OBSTACLE(OTHER_TYPE, NOT_TYPED_AS_JSON);
    if (!inspection->json.nodes && !inspection->json_obstacle.kind) {
        struct obstacle obstacle = json_content(inspection, takes_untyped, &content);
        if (obstacle.kind || content.len == 0)
            return obstacle;
        inspection->json_obstacle = build_index(inspection, content);
    }
    if (!inspection->json_obstacle.kind)
        *root = inspection->json_root;
    return inspection->json_obstacle;
}

struct obstacle inspection_index_json(struct inspection *inspection, struct slice *root)
{
    return index_json(inspection, false, root);
}

struct obstacle inspection_index_untyped_json(struct inspection *inspection, struct slice *root)
{
    return index_json(inspection, true, root);
}

struct obstacle inspection_check_query(const struct inspection *inspection, struct slice field)
{
    struct query_cursor cursor = { .rest = inspection->request->query };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        if (parameter_is_within(&parameter, field))
            return ALSO_IN_QUERY;
    }
    return NO_OBSTACLE;
}
