#include "traffic_search.h"

#include "handlers.h"

#include "keygate/audit/reader.h"

#include <inttypes.h>

enum {
    PAGE_LINES = 100,
    STEP_BYTES = 256 * 1024,
    /* Read in one call, for the lines and again for their responses. So each call soon tells how far it is.
     */
    BYTES_MAX = 32 * 1024 * 1024,
    WORDS_MAX = 512,
};

struct search {
    struct log_reader *reader;
    struct log_filter filter;
    const atomic_bool *is_unwanted;
    struct log_place place; /* every line from here on has been searched */
    json_t *reached;        /* the time of the line at that place */
    json_t *found;          /* oldest first */
    struct log_place oldest_found;
    bool is_complete;
    uint64_t bytes_read;
    struct error error;
};

/* One of these would end the text early, and so widen the search. */
static bool has_nul(const json_t *input)
{
    json_t *members = (json_t *)input; /* jansson iterates over no constant object */
    for (void *each = json_object_iter(members); each; each = json_object_iter_next(members, each)) {
        if (slice_has(slice_of_json(json_object_iter_value(each)), '\0'))
            return true;
    }
    return false;
}

bool traffic_filter_read(const json_t *input, struct log_filter *filter, struct error *error)
{
    struct slice version = slice_at(input, "key_version"), words = slice_trim(slice_at(input, "q"));
    *filter = (struct log_filter){ .sandbox = slice_at(input, "sandbox").ptr,
                                   .owner = slice_at(input, "owner").ptr,
                                   .credential = slice_at(input, "credential").ptr,
                                   .decision = slice_at(input, "decision").ptr,
                                   .event = slice_at(input, "event").ptr,
                                   .words = words.ptr,
                                   .until = NEVER };
    if (version.ptr && !(filter->credential && slice_to_number(version, INT64_MAX, &filter->key_version)))
        return FAIL(error, "'key_version' must be a number, and needs 'credential'");
    if (words.len > WORDS_MAX)
        return FAIL(error, "the text to search for is over %d bytes long", WORDS_MAX);
    size_t count = 0;
    for (; words.len > 0; count++)
        slice_next(&words, ' ');
    if (count > LOG_WORDS_MAX)
        return FAIL(error, "the text to search for has over %d words", LOG_WORDS_MAX);
    return !has_nul(input) || FAIL(error, "a filter cannot hold a NUL");
}

static bool read_place(const json_t *input, struct log_place *place)
{
    struct slice text = slice_at(input, "before");
    *place = (struct log_place){ 0 };
    return !text.ptr || (slice_to_number(slice_next(&text, '-'), UINT64_MAX, &place->file) &&
                         place->file != 0 && slice_to_number(text, LOG_FILE_END, &place->offset));
}

bool traffic_search_check(const json_t *input, struct error *error)
{
    return traffic_filter_read(input, &(struct log_filter){ 0 }, error) &&
           (read_place(input, &(struct log_place){ 0 }) ||
            FAIL(error, "'before' must be as the last reply gave it"));
}

static enum log_read next_line(struct search *search, struct log_line *line)
{
    if (*search->is_unwanted) {
        error_format(&search->error, "the search was given up");
        return LOG_FAILED;
    }
    enum log_read read = log_reader_next(search->reader, line, &search->error);
    search->bytes_read += read == LOG_LINE ? line->text.len + 1 : 0;
    return read;
}

/* NULL unless it has the form of keygate's lines. Anything may have been written to the file. */
static json_t *parse(struct slice text)
{
    return chain_parse(text, &(struct chained){ 0 }) ? view_parse(text, JSON_ALLOW_NUL, NULL) : NULL;
}

static bool is_response(const json_t *line)
{
    return text_is(line, "event", "response");
}

static void note_reached(struct search *search, json_t *line)
{
    json_t *time = json_object_get(line, "time");
    if (!json_is_string(time))
        return;
    json_decref(search->reached);
    search->reached = json_incref(time);
}

/* A step is read forwards, so only its last matches are kept. If any are dropped, the next call reads them.
 */
static bool search_step(struct search *search)
{
    uint64_t offsets[PAGE_LINES] = { 0 };
    size_t count = 0, room = PAGE_LINES - json_array_size(search->found);
    json_t *matches = json_array();
    struct log_line line;
    enum log_read read;
    for (bool is_first = true; (read = next_line(search, &line)) == LOG_LINE; is_first = false) {
        json_t *parsed =
            is_first || log_filter_may_pass(&search->filter, line.text) ? parse(line.text) : NULL;
        if (is_first)
            note_reached(search, parsed);
        if (parsed && !is_response(parsed) && log_filter_matches(&search->filter, parsed)) {
            offsets[count++ % room] = line.offset;
            json_array_append(matches, parsed);
            if (count > room)
                json_array_remove(matches, 0);
        }
        json_decref(parsed);
    }
    if (read == LOG_FAILED) {
        json_decref(matches);
        return false;
    }
    if (count > 0)
        search->oldest_found =
            (struct log_place){ search->place.file, offsets[count > room ? count % room : 0] };
    if (count > room) {
        search->place = search->oldest_found;
        note_reached(search, json_array_get(matches, 0));
    }
    json_array_extend(matches, search->found);
    json_decref(search->found);
    search->found = matches;
    return true;
}

static bool is_at_start(const struct search *search, struct log_place place)
{
    return !log_reader_step_back(search->reader, &place, STEP_BYTES);
}

/* What was found before a failure is given first. The next call then meets the same failure. */
static bool find_page(struct search *search)
{
    while (json_array_size(search->found) < PAGE_LINES && search->bytes_read < BYTES_MAX) {
        struct log_place searched = search->place;
        if (!log_reader_step_back(search->reader, &search->place, STEP_BYTES))
            break;
        if (!search_step(search)) {
            search->place = searched;
            return json_array_size(search->found) > 0;
        }
    }
    if (!is_at_start(search, search->place))
        return true;
    search->is_complete = log_reader_knows_all_files(search->reader, &search->error);
    return search->is_complete || json_array_size(search->found) > 0;
}

/* Gives the `seq` of the last such request of each id, and widens the range to those ids. */
static json_t *requests_with_responses(const json_t *lines, struct log_range *range)
{
    json_t *awaited = json_object();
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        uint64_t period;
        if (!text_is(line, "event", "request") || text_is(line, "decision", "deny") ||
            !request_id_period(slice_at(line, "id"), &period))
            continue;
        if (json_object_size(awaited) == 0 || period < range->lowest_id)
            range->lowest_id = period;
        if (json_object_size(awaited) == 0 || period > range->highest_id)
            range->highest_id = period;
        json_object_set(awaited, text_at(line, "id"), json_object_get(line, "seq"));
    }
    return awaited;
}

static bool add_responses(struct search *search)
{
    struct log_range range = log_range_between(0, NEVER);
    json_t *awaited = requests_with_responses(search->found, &range);
    struct log_line line;
    enum log_read read = LOG_LINE;
    search->bytes_read = 0;
    log_reader_narrow(search->reader, range);
    log_reader_resume_at(search->reader, search->oldest_found);
    while (json_object_size(awaited) > 0 && search->bytes_read < BYTES_MAX &&
           (read = next_line(search, &line)) == LOG_LINE) {
        struct request_id id = logged_id(line.text);
        json_t *parsed = json_object_get(awaited, id.text) ? parse(line.text) : NULL;
        if (is_response(parsed)) {
            json_array_append(search->found, parsed);
            if (number_at(parsed, "seq") > number_at(awaited, id.text))
                json_object_del(awaited, id.text);
        }
        json_decref(parsed);
    }
    json_decref(awaited);
    return read != LOG_FAILED;
}

static json_t *view_page(const struct search *search, bool has_files)
{
    json_t *before = search->is_complete || !has_files
                         ? json_null()
                         : json_sprintf("%" PRIu64 "-%" PRIu64, search->place.file, search->place.offset);
    return json_pack("{sO so sO? sb}", "lines", search->found, "before", before, "reached", search->reached,
                     "has_files", has_files);
}

struct admin_reply traffic_search(const char *log_path, const json_t *input, const atomic_bool *is_unwanted)
{
    struct search search = { .is_unwanted = is_unwanted, .found = json_array() };
    bool has_files = strcmp(log_path, "stdout") != 0;
    bool ok = traffic_filter_read(input, &search.filter, &search.error) && read_place(input, &search.place);
    if (ok && has_files) {
        search.reader = log_reader_open(log_path, &search.error);
        ok = search.reader && find_page(&search) && add_responses(&search);
    }
    struct admin_reply reply =
        ok ? (struct admin_reply){ .status = 200, .body = view_page(&search, has_files) }
           : admin_refusal(500, search.error.text);
    log_reader_close(search.reader);
    json_decref(search.found);
    json_decref(search.reached);
    return reply;
}
