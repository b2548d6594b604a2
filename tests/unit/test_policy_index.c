/*
 * Random requests are decided under random policies twice: through the index, and by trying every rule.
 * A failure names its seed. INDEX_SEED and INDEX_ROUNDS choose the first seed and how many follow.
 */
#include "dice.h"
#include "support.h"

#include "../../proxy/policy/index.h"

#include "keygate/policy/decide.h"

/* The index follows 16 segments, and lists 128 rules before it gives up. */
enum { ROUNDS = 200, REQUESTS = 30, DEEP = 14, CROWD = 170, NOW = 1000 };

/* More than the index keeps of a segment's start or end. */
#define LONG "a-name-of-more-than-sixty-three-bytes-which-goes-on-and-on-and-on-and-on"

/* A pattern, and things that it matches or nearly matches. */
struct family {
    const char *pattern, *instances[3];
};

static const struct family hosts[] = {
    { "a.test", { "a.test", "A.Test", "a.test." } },
    { "B.test", { "b.test", "b.test", "ab.test" } },
    { "x.a.test", { "x.a.test", "X.a.test", "y.x.a.test" } },
    { "*.a.test", { "x.a.test", "z.y.x.a.test", "xa.test" } },
    { "*.X.a.test", { "y.x.a.test", "z.y.x.a.test", "x.a.test" } },
    { "*.test", { "a.test", "c.test", "x.a.test" } },
    { "*", { "c.example", "11.1.2.3", "single" } },
    { "11.1.2.3", { "11.1.2.3", "[::ffff:11.1.2.3]", "11.1.2.4" } },
    { "11.1.0.0/17", { "11.1.127.255", "11.1.128.0", "a.test" } },
    { "11.0.0.0/8", { "11.1.2.3", "11.200.0.1", "b.test" } },
    { "0.0.0.0/0", { "12.0.0.1", "10.0.0.1", "[2600::1]" } },
    { "[2600::1]", { "[2600::1]", "[2600:0::1]", "[2600::2]" } },
    { "[2600::/15]", { "[2601::1]", "[2602::1]", "a.test" } },
    { "[::/0]", { "[2600::1]", "11.1.2.3", "a.test" } },
};

static const struct family segments[] = {
    { "a", { "a", "A", "%61" } },
    { "b", { "b", "b", "b;v=1" } },
    { "Api", { "Api", "api", "%41pi" } },
    { "%61", { "%61", "a", "%41" } },
    { "a%2fb", { "a%2Fb", "a%2fb", "a/b" } },
    { "a;v=1", { "a;v=1", "a", "a%3Bv=1" } },
    { "caf%C3%A9", { "caf%C3%A9", "caf%c3%a9", "CAF%C3%89" } },
    { "a%20b", { "a%20b", "A%20B", "a+b" } },
    { "", { "", "", ";v=1" } },
    { "*", { "a", "zz", "" } },
    { "*", { "b", "a%2Fb", ";v=1" } },
    { "a*", { "a", "api", "Ab" } },
    { "*.git", { "a.git", ".git", "a.GIT" } },
    { "Ap*.git", { "Api.git", "ap.GIT", "Ap.gi" } },
    { "%61pi-*i", { "api-i", "%61pi-Ai", "api-" } },
    { "*" LONG, { "x" LONG, LONG, LONG "x" } },
    { LONG "*", { LONG "x", LONG, "x" LONG } },
    { "**/b", { "b", "a/Api/B", "b/a" } },
    { "*%2F*", { "a%2Fb", "a/b", "%2F" } },
    { "**", { "a", "a/b/Api", "" } },
};

static const char *const addresses[] = { "11.1.2.3", "11.1.128.0", "11.200.0.1", "12.0.0.1",
                                         "10.0.0.1", "2600::1",    "2601::1" };
static const char *const methods[] = { "GET", "POST", "DELETE" };

/* What a rule was made from, so that requests can be aimed at it. */
struct rule_shape {
    const struct family *host, *segments[4];
    size_t depth, lead; /* `lead` plain segments come first */
    const char *scheme, *port;
    bool is_tunnel;
};

struct trial {
    uint64_t seed;
    struct dice dice;
    struct rule_shape shapes[CROWD];
    size_t rule_count;
    struct buffer text;
};

struct tally {
    size_t cases, by_rule, decisions[DECISIONS], deep, crowded, by_address, sharing;
};

static struct rule_shape make_shape(struct dice *dice)
{
    struct rule_shape shape = { .host = &PICK(dice, hosts) };
    shape.scheme = roll(dice, 10) ? "" : "http://";
    shape.port = roll(dice, 10) ? "" : ":8443";
    shape.lead = roll(dice, 8) ? 0 : DEEP + roll(dice, 4);
    shape.depth = 1 + roll(dice, COUNT_OF(shape.segments));
    for (size_t i = 0; i < shape.depth; i++)
        shape.segments[i] = &segments[roll(dice, roll(dice, 2) ? COUNT_OF(segments) : 3)];
    return shape;
}

static void write_path_pattern(const struct rule_shape *shape, struct buffer *out)
{
    add_repeated(out, "/d", shape->lead);
    for (size_t i = 0; i < shape->depth; i++)
        buffer_printf(out, "/%s", shape->segments[i]->pattern);
}

static void write_conditions(struct dice *dice, const struct rule_shape *shape, bool denies,
                             struct buffer *out)
{
    static const char *const extras[] = { "query = k=1", "country = SE", "asn = 64500", "mcp_tool = search",
                                          "until = 1970-01-01T00:00:01Z" };
    /* A deny on every port may not have conditions that a tunnel would pass by. */
    const char *port = denies && !shape->port[0] ? (shape->scheme[0] ? ":80" : ":443") : shape->port;
    buffer_printf(out, "host = %s%s%s", shape->scheme, shape->host->pattern, port);
    if (roll(dice, 5) == 0)
        buffer_printf(out, ", %s%s", PICK(dice, hosts).pattern, denies ? ":443" : "");
    if (roll(dice, denies ? 30 : 10) > 0) {
        buffer_add_text(out, "\npath = ");
        write_path_pattern(shape, out);
        if (roll(dice, 4) == 0) {
            struct rule_shape other = make_shape(dice);
            buffer_add_text(out, ", ");
            write_path_pattern(&other, out);
        }
    }
    if (roll(dice, 5) == 0)
        buffer_printf(out, "\nmethod = %s", PICK(dice, methods));
    if (roll(dice, 4) == 0)
        buffer_printf(out, "\n%s", PICK(dice, extras));
    buffer_add_text(out, denies ? "\naction = deny\n" : roll(dice, 10) ? "\n" : "\nrate = 5/m\n");
}

static void write_rule(struct trial *trial, size_t number)
{
    struct dice *dice = &trial->dice;
    struct rule_shape *shape = &trial->shapes[number];
    struct buffer *out = &trial->text;
    *shape = make_shape(dice);
    buffer_printf(out, "[rule r%zu]\n", number);
    if (trial->rule_count == CROWD && roll(dice, 5) > 0) {
        /* About as many as the index can list, so some crowds fit and some do not. It cannot tell these
         * patterns apart. */
        buffer_printf(out, "host = *.test\npath = /**/*n%zu\n", number);
    } else if (roll(dice, 10) == 0) {
        shape->is_tunnel = true;
        buffer_printf(out, "host = %s:22\naction = tunnel\n", shape->host->pattern);
    } else if (roll(dice, 40) == 0) {
        buffer_printf(out, "host = %s\naction = deny\n", shape->host->pattern);
    } else {
        write_conditions(dice, shape, roll(dice, 4) == 0, out);
    }
}

/* Profiles that list a run of the rules before the one that is tried does, so that it shares their index. */
static void write_earlier_profiles(struct trial *trial)
{
    struct dice dice = { ~trial->seed };
    size_t first = roll(&dice, 2) * roll(&dice, 1 + trial->rule_count / 4);
    size_t end = trial->rule_count - roll(&dice, 2) * roll(&dice, 1 + trial->rule_count / 4);
    for (size_t profile = roll(&dice, 3); profile > 0; profile--) {
        buffer_printf(&trial->text, "[profile earlier%zu]\n", profile);
        for (size_t i = first; i < end; i++)
            buffer_printf(&trial->text, "rules = r%zu\n", i);
    }
}

static struct policy *make_policy(struct trial *trial)
{
    trial->rule_count = roll(&trial->dice, 12) ? 1 + roll(&trial->dice, 24) : CROWD;
    buffer_add_text(&trial->text, "[proxy]\ngeo = unread.mmdb\n");
    for (size_t i = 0; i < trial->rule_count; i++)
        write_rule(trial, i);
    write_earlier_profiles(trial);
    buffer_printf(&trial->text, "[profile p]\ndefault = %s\n", roll(&trial->dice, 4) ? "deny" : "log");
    for (size_t i = 0; i < trial->rule_count; i++)
        buffer_printf(&trial->text, "rules = r%zu\n", i);
    return policy_of(buffer_slice(&trial->text));
}

static const char *instance_of(struct dice *dice, const struct family *family)
{
    return family->instances[roll(dice, 2) ? 0 : roll(dice, COUNT_OF(family->instances))];
}

static void write_request_line(struct trial *trial, const struct rule_shape *shape, struct buffer *out)
{
    static const char *const endings[] = { "/", "//", "/a", "/b/", "?k=1", "?k=1", "?_method=DELETE" };
    struct dice *dice = &trial->dice;
    buffer_printf(out, "%s %s", PICK(dice, methods), shape->scheme[0] ? shape->scheme : "https://");
    buffer_printf(out, "%s%s", instance_of(dice, shape->host), shape->port);
    add_repeated(out, "/d", shape->lead);
    size_t depth = shape->depth - (roll(dice, 8) == 0);
    for (size_t i = 0; i < depth; i++) {
        buffer_add_text(out, roll(dice, 30) ? "/" : "//");
        buffer_add_text(out, instance_of(dice, shape->segments[i]));
    }
    if (trial->rule_count == CROWD && roll(dice, 2))
        buffer_printf(out, "/n%zu", roll(dice, CROWD));
    if (roll(dice, 3) == 0)
        buffer_add_text(out, PICK(dice, endings));
}

static void count_rule(void *count, const struct reading *reading, const struct rule *rule,
                       const struct match *match)
{
    (void)reading;
    (void)rule;
    (void)match;
    ++*(size_t *)count;
}

static struct buffer describe(struct verdict verdict)
{
    struct buffer out = { 0 };
    buffer_printf(&out, "%s by %s (%s), effect %d, exposes %u, needs %d, awaits %d, set-up %d, MCP %d",
                  decision_name(verdict.decision), verdict.rule ? verdict.rule->name : "no rule",
                  verdict.refusal.code ? verdict.refusal.cause : "", (int)verdict.effect, verdict.exposes,
                  (int)verdict.needs, verdict.awaits_address, verdict.is_set_up, verdict.speaks_mcp);
    return out;
}

static struct verdict decide_both_ways(struct trial *trial, const struct profile *profile,
                                       const struct request *request, struct facts facts, const char *line)
{
    size_t traced = 0;
    struct verdict verdict = policy_decide(profile, request, &facts);
    facts.trace = count_rule;
    facts.trace_context = &traced;
    struct buffer indexed = describe(verdict), linear = describe(policy_decide(profile, request, &facts));
    if (!slice_equal(buffer_slice(&indexed), buffer_slice(&linear))) {
        fputs(buffer_string(&trial->text), stderr);
        fail_msg("seed %llu: %s\nindexed: %s\nlinear:  %s", (unsigned long long)trial->seed, line,
                 buffer_string(&indexed), buffer_string(&linear));
    }
    CHECK(request->refusal.code || traced >= trial->rule_count, line);
    buffer_free(&indexed);
    buffer_free(&linear);
    return verdict;
}

static void try_request(struct trial *trial, const struct profile *profile, struct tally *tally)
{
    struct dice *dice = &trial->dice;
    struct rule_shape shape = roll(dice, 8) ? trial->shapes[roll(dice, trial->rule_count)] : make_shape(dice);
    struct buffer line = { 0 };
    struct request *parsed = NULL, tunnel;
    if (shape.is_tunnel || roll(dice, 30) == 0) {
        buffer_printf(&line, "https://%s", instance_of(dice, shape.host));
        buffer_add_text(&line, roll(dice, 5) ? ":22" : ":443");
        struct origin target = origin_of(buffer_string(&line));
        tunnel = request_for_tunnel(&target);
    } else {
        write_request_line(trial, &shape, &line);
        parsed = request_of(buffer_string(&line), NULL, 0);
    }
    const struct request *request = parsed ? parsed : &tunnel;

    const char *ip = PICK(dice, addresses);
    struct candidate address = { .endpoint = { ip_of(ip), request->origin.port } };
    address.whose = roll(dice, 2) ? (struct whose){ "SE", 64500 } : (struct whose){ "", 0 };
    struct facts facts = { .now = NOW - (millis)roll(dice, 2) };
    struct verdict before = decide_both_ways(trial, profile, request, facts, buffer_string(&line));
    facts.address = &address;
    buffer_printf(&line, " at %s", ip);
    struct verdict after = decide_both_ways(trial, profile, request, facts, buffer_string(&line));

    tally->cases++;
    if (after.rule) {
        tally->by_rule++;
        tally->decisions[after.rule->action]++;
        tally->deep += parsed && shape.lead > 0 && after.rule->paths.count > 0;
        tally->crowded += trial->rule_count == CROWD;
        tally->by_address += after.rule != before.rule;
    }
    free(parsed);
    buffer_free(&line);
}

TEST(the_index_decides_as_a_walk_over_every_rule_does)
{
    uint64_t first = setting("INDEX_SEED", 1);
    uint64_t rounds = setting("INDEX_ROUNDS", ROUNDS);
    struct tally tally = { 0 };
    for (uint64_t seed = first; seed < first + rounds; seed++) {
        struct trial trial = { .seed = seed, .dice = { seed } };
        struct policy *policy = make_policy(&trial);
        for (size_t i = 0; i < REQUESTS; i++)
            try_request(&trial, policy_profile(policy, "p"), &tally);
        tally.sharing += policy->shared_rules.count > 0;
        policy_free(policy);
        buffer_free(&trial.text);
    }
    print_message(
        "%zu cases, %zu under a rule: %zu allow, %zu deny, %zu tunnel, %zu deep, %zu crowded, %zu by address\n",
        tally.cases, tally.by_rule, tally.decisions[DECISION_ALLOW], tally.decisions[DECISION_DENY],
        tally.decisions[DECISION_TUNNEL], tally.deep, tally.crowded, tally.by_address);
    if (rounds < ROUNDS)
        return;
    /* Agreeing that nothing matches would prove little. */
    assert_true(tally.by_rule > tally.cases / 3);
    assert_true(tally.decisions[DECISION_ALLOW] > tally.cases / 8);
    assert_true(tally.decisions[DECISION_DENY] > tally.cases / 10);
    assert_true(tally.decisions[DECISION_TUNNEL] > tally.cases / 50);
    assert_true(tally.sharing > rounds / 10);
    assert_true(tally.deep > tally.cases / 100);
    assert_true(tally.crowded > tally.cases / 100);
    assert_true(tally.by_address > tally.cases / 100);
}

TEST(partial_wildcards_and_last_segments_keep_the_shortlist_short)
{
    static const char *const paths[] = { "/repos/app-7-x/issues", "/repos/x-7.git", "/files/a/b/n7" };
    struct buffer text = { 0 };
    for (size_t i = 0; i < CROWD; i++)
        buffer_printf(&text,
                      "[rule r%zu]\nhost = a.test\npath = /repos/app-%zu-*/**, /repos/*-%zu.git, /**/n%zu\n",
                      i, i, i, i);
    buffer_add_text(&text, "[profile p]\n");
    for (size_t i = 0; i < CROWD; i++)
        buffer_printf(&text, "rules = r%zu\n", i);
    struct policy *policy = policy_of(buffer_slice(&text));
    struct origin origin = origin_of("https://a.test");
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct shortlist shortlist;
        shortlist_find(policy_profile(policy, "p"), &origin.host, NULL, slice_of(paths[i]), &shortlist);
        CHECK(shortlist.count == 1 && shortlist_position(&shortlist, 0) == 7, paths[i]);
    }
    policy_free(policy);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_decides_as_a_walk_over_every_rule_does),
        cmocka_unit_test(partial_wildcards_and_last_segments_keep_the_shortlist_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
