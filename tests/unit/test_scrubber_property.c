/*
 * Random responses go through a scrubber in random pieces, and are then read as a client would read them.
 * A failure names its seed. SCRUBBER_SEED and SCRUBBER_ROUNDS choose the first seed and how many follow.
 */
#include "scrubber_texts.h"

#include "keygate/base/vectors.h"
#include "keygate/scrub/scrubber.h"

enum { ROUNDS = 600, KEYS_MAX = 3, PING_MAX = 125 };
enum { FINAL = 0x80, BINARY = 2, PING = 9 };
enum carrier { PLAIN, GRPC, WEBSOCKET };

struct trial {
    struct dice dice;
    char name[80];
    enum carrier carrier;
    const struct packing *packing;
    bool with_keys;
    struct buffer keys[KEYS_MAX];
    size_t key_count;

    struct buffer wire;
    struct buffer expected, expected_pings;
    size_t planted;
    size_t cut_by; /* the offset in `expected` of the first key that is compressed, or SIZE_MAX */
    bool fragmented;
};

static struct slice some_key(struct trial *trial)
{
    return buffer_slice(&trial->keys[roll(&trial->dice, trial->key_count)]);
}

static struct text make_text(struct trial *trial)
{
    struct dice *dice = &trial->dice;
    struct text text = { 0 };
    size_t most = roll(dice, 60) == 0 ? 90000 : roll(dice, 2) ? 600 : 20;
    for (size_t parts = roll(dice, 7); parts > 0; parts--) {
        if (trial->with_keys && roll(dice, 3) == 0)
            plant(dice, some_key(trial), &text);
        else
            add_filler(dice, some_key(trial), most, &text);
    }
    return text;
}

static void add_big_endian(struct buffer *out, size_t number, size_t width)
{
    while (width-- > 0)
        buffer_add_byte(out, (char)(number >> 8 * width));
}

static void add_websocket_frame(struct buffer *out, int first_byte, struct slice payload)
{
    size_t width = payload.len < 126 ? 0 : payload.len < 65536 ? 2 : 8;
    buffer_add_byte(out, (char)first_byte);
    buffer_add_byte(out, (char)(width == 0 ? payload.len : width == 2 ? 126 : 127));
    add_big_endian(out, payload.len, width);
    buffer_add(out, payload);
}

static void send_ping(struct trial *trial)
{
    struct text text = make_text(trial);
    if (text.sent.len <= PING_MAX) {
        add_websocket_frame(&trial->wire, FINAL | PING, buffer_slice(&text.sent));
        buffer_add(&trial->expected_pings, buffer_slice(&text.expected));
        buffer_add_byte(&trial->expected_pings, END_OF_MESSAGE);
        trial->planted += text.keys;
    }
    text_free(&text);
}

static void send_fragments(struct trial *trial, struct slice rest)
{
    struct dice *dice = &trial->dice;
    size_t stride = some_stride(dice, rest.len), pings = 3;
    for (int opcode = BINARY;; opcode = 0) {
        struct slice piece = roll(dice, 20) == 0 ? SLICE("") : take_some(dice, &rest, stride);
        bool final = rest.len == 0 && roll(dice, 8) > 0;
        add_websocket_frame(&trial->wire, opcode | (final ? FINAL : 0), piece);
        if (roll(dice, 8) == 0 && pings > 0) {
            send_ping(trial);
            pings--;
        }
        if (final)
            return;
        trial->fragmented = true;
    }
}

static void send_message(struct trial *trial)
{
    struct text text = make_text(trial);
    bool packed =
        trial->packing->coding != CODING_IDENTITY && (trial->carrier == PLAIN || roll(&trial->dice, 3) > 0);
    if (packed && text.keys > 0)
        trial->cut_by = size_min(trial->cut_by, trial->expected.len + text.first_key);
    trial->planted += text.keys;
    buffer_add(&trial->expected, buffer_slice(&text.expected));
    if (trial->carrier != PLAIN)
        buffer_add_byte(&trial->expected, END_OF_MESSAGE);

    struct buffer payload = { 0 };
    pack(&trial->dice, packed ? trial->packing : PACKINGS, buffer_slice(&text.sent), &payload);
    if (trial->carrier == GRPC) {
        buffer_add_byte(&trial->wire, packed ? 1 : 0);
        add_big_endian(&trial->wire, payload.len, 4);
    }
    if (trial->carrier == WEBSOCKET)
        send_fragments(trial, buffer_slice(&payload));
    else
        buffer_add(&trial->wire, buffer_slice(&payload));
    buffer_free(&payload);
    text_free(&text);
}

static struct needles *needles_for(const struct trial *trial)
{
    struct needles *needles = needles_new();
    CHECK(needles, trial->name);
    for (size_t i = 0; i < trial->key_count; i++) {
        struct secret *secret = secret_new(buffer_slice(&trial->keys[i]));
        needles_add(needles, "api", secret);
        secret_free(secret);
    }
    CHECK(needles_seal(needles), trial->name);
    return needles;
}

static struct scrubber *scrubber_for(const struct trial *trial)
{
    bool grpc = trial->carrier == GRPC;
    struct field fields[] = {
        { SLICE("Content-Type"), slice_of(grpc ? "application/grpc" : "text/plain") },
        { slice_of(grpc ? "grpc-encoding" : "Content-Encoding"), slice_of(trial->packing->name) },
    };
    struct response response = { .status = trial->carrier == WEBSOCKET ? 101 : 200,
                                 .fields = { fields, COUNT_OF(fields) },
                                 .has_body = true };
    struct scrubber *scrubber = NULL;
    CHECK(!scrubber_new(&response, &scrubber).code, trial->name);
    return scrubber;
}

static enum scrub_result scrub_wire(struct trial *trial, struct buffer *out, size_t *hits)
{
    struct needles *needles = needles_for(trial);
    struct scrubber *scrubber = scrubber_for(trial);
    struct scrub scrub = { .needles = needles };
    struct slice rest = buffer_slice(&trial->wire);
    size_t stride = some_stride(&trial->dice, rest.len), budget = roll(&trial->dice, 2) ? 1 : 512 * 1024;
    enum scrub_result result = SCRUB_DONE;
    while (result == SCRUB_BUSY || (result == SCRUB_DONE && rest.len > 0)) {
        struct slice piece = result == SCRUB_BUSY ? SLICE("") : take_some(&trial->dice, &rest, stride);
        scrub.budget = budget;
        result = scrubber_pass(scrubber, &scrub, piece, out);
    }
    if (result == SCRUB_DONE)
        result = scrubber_end(scrubber, &scrub, out);
    *hits = scrub.hits.count;
    scrubber_free(scrubber);
    needles_release(needles);
    return result;
}

static void read_grpc(const struct trial *trial, struct slice rest, struct buffer *content)
{
    uint64_t packed, len;
    while (slice_take_number(&rest, 1, &packed) && slice_take_number(&rest, 4, &len)) {
        unpack(packed ? trial->packing : PACKINGS, slice_head(rest, len), content);
        if (len > rest.len)
            return;
        buffer_add_byte(content, END_OF_MESSAGE);
        rest = slice_from(rest, len);
    }
}

static void read_websocket(const struct trial *trial, struct slice rest, struct buffer *content,
                           struct buffer *pings)
{
    bool in_message = false;
    while (rest.len > 0) {
        uint64_t first, len;
        struct slice payload;
        CHECK(slice_take_number(&rest, 1, &first) && slice_take_number(&rest, 1, &len), trial->name);
        if (len >= 126) {
            uint64_t least = len == 126 ? 126 : 65536; /* RFC 6455, section 5.2: the shortest form */
            CHECK(len < 128 && slice_take_number(&rest, len == 126 ? 2 : 8, &len), trial->name);
            CHECK(len >= least, trial->name);
        }
        CHECK(slice_take(&rest, len, &payload), trial->name);
        struct buffer *to = first == (FINAL | PING) ? pings : content;
        if (to == content) {
            CHECK(first % FINAL == (in_message ? 0 : BINARY), trial->name);
            in_message = first < FINAL;
        }
        buffer_add(to, payload);
        if (first >= FINAL)
            buffer_add_byte(to, END_OF_MESSAGE);
    }
}

static void check_start(const struct trial *trial, struct slice got, struct slice expected)
{
    size_t at = first_difference(got, expected), from = at - size_min(at, 30);
    if (at < got.len)
        fail_msg("%s: at byte %zu, got \"%.*s\", expected \"%.*s\"", trial->name, at,
                 SLICE_ARG(slice_head(slice_from(got, from), 90)),
                 SLICE_ARG(slice_head(slice_from(expected, from), 90)));
}

static void check_trial(struct trial *trial)
{
    struct buffer out = { 0 }, content = { 0 }, pings = { 0 };
    size_t hits;
    enum scrub_result result = scrub_wire(trial, &out, &hits);
    if (trial->carrier == GRPC)
        read_grpc(trial, buffer_slice(&out), &content);
    else if (trial->carrier == WEBSOCKET)
        read_websocket(trial, buffer_slice(&out), &content, &pings);
    else
        unpack(trial->packing, buffer_slice(&out), &content);

    CHECK(content.len <= trial->cut_by, trial->name); /* not even a compressed key's first byte */
    check_start(trial, buffer_slice(&content), buffer_slice(&trial->expected));
    check_start(trial, buffer_slice(&pings), buffer_slice(&trial->expected_pings));
    CHECK((hits > 0) == (trial->planted > 0), trial->name);
    CHECK(result == (trial->cut_by == SIZE_MAX ? SCRUB_DONE : SCRUB_UNMASKABLE), trial->name);
    if (result == SCRUB_DONE) {
        CHECK(content.len == trial->expected.len && pings.len == trial->expected_pings.len, trial->name);
        CHECK(trial->fragmented || out.len == trial->wire.len, trial->name);
    }
    if (trial->planted == 0 && !trial->fragmented)
        CHECK(slice_equal(buffer_slice(&out), buffer_slice(&trial->wire)), trial->name);
    buffer_free(&out);
    buffer_free(&content);
    buffer_free(&pings);
}

static void run_trials(enum carrier carrier, bool with_keys)
{
    size_t first = setting("SCRUBBER_SEED", 0), rounds = setting("SCRUBBER_ROUNDS", ROUNDS);
    for (size_t seed = first; seed < first + rounds; seed++) {
        struct trial trial = { .dice = { seed }, .carrier = carrier, .with_keys = with_keys };
        struct dice *dice = &trial.dice;
        vectors_limit((enum vectors)(seed / COUNT_OF(PACKINGS) % (VECTORS_256 + 1)));
        trial.cut_by = SIZE_MAX;
        trial.packing = &PACKINGS[carrier == WEBSOCKET || roll(dice, 4) == 0 ? 0 : seed % COUNT_OF(PACKINGS)];
        snprintf(trial.name, sizeof trial.name, "seed %zu (%s)", seed, trial.packing->name);
        trial.key_count = 1 + roll(dice, KEYS_MAX);
        for (size_t i = 0; i < trial.key_count; i++)
            make_key(dice, &trial.keys[i]);
        for (size_t messages = carrier == PLAIN ? 1 : 1 + roll(dice, 3); messages > 0; messages--)
            send_message(&trial);

        check_trial(&trial);

        for (size_t i = 0; i < trial.key_count; i++)
            buffer_free(&trial.keys[i]);
        buffer_free(&trial.wire);
        buffer_free(&trial.expected);
        buffer_free(&trial.expected_pings);
    }
}

TEST(no_key_gets_through_in_a_body)
{
    run_trials(PLAIN, true);
}

TEST(no_key_gets_through_in_grpc_messages)
{
    run_trials(GRPC, true);
}

TEST(no_key_gets_through_in_websocket_frames)
{
    run_trials(WEBSOCKET, true);
}

TEST(content_without_a_key_is_unchanged)
{
    run_trials(PLAIN, false);
    run_trials(GRPC, false);
    run_trials(WEBSOCKET, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_key_gets_through_in_a_body),
        cmocka_unit_test(no_key_gets_through_in_grpc_messages),
        cmocka_unit_test(no_key_gets_through_in_websocket_frames),
        cmocka_unit_test(content_without_a_key_is_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
