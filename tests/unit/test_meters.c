#include "dice.h"
#include "support.h"

#include "keygate/control/meters.h"
#include "keygate/control/sandbox.h"

#include <poll.h>
#include <pthread.h>

static const char rules[] = "[credential key]\nhost = a.test\nrate = 3/m\n"
                            "[rule rated]\nhost = a.test\nrate = 2/10s\n"
                            "[rule other]\nhost = a.test\nrate = 2/10s\n"
                            "[rule slower]\nhost = a.test\nrate = 7/m\n"
                            "[rule keyed]\nhost = a.test\nrate = 2/10s\ncredential = key\n"
                            "[rule twice]\nhost = a.test\nrate = 1/s\nmax_uses = 2\n"
                            "[rule many]\nhost = a.test\nmax_uses = 1000\n"
                            "[profile default]\nrules = rated\n";

static struct policy *policy;
static struct meters *meters;

static void start(void)
{
    policy = policy_of(slice_of(rules));
    meters = meters_new();
    CHECK(meters, "meters_new");
}

static void finish(void)
{
    meters_free(meters);
    policy_free(policy);
}

static struct bill bill_of(uint64_t sandbox_id, const char *name)
{
    const struct rule *rule = policy_rule(policy, name);
    CHECK(rule, name);
    return (struct bill){ sandbox_id, rule, rule->credentials };
}

struct step {
    millis now;
    uint64_t sandbox_id;
    const char *rule;
    millis wait; /* 0 if it passes */
};

enum { EXHAUSTED = -1 };

/* A quote and a sweep come before each charge, and must change nothing. */
static struct receipt take(struct step step)
{
    struct bill bill = bill_of(step.sandbox_id, step.rule);
    struct receipt quoted, receipt;
    meters_sweep(meters, step.now);
    struct refusal quote = meters_quote(meters, &bill, step.now, &quoted);
    struct refusal refusal = meters_charge(meters, &bill, step.now, &receipt);
    const char *code = refusal.code ? refusal_kind(refusal.code)->code : "";
    assert_string_equal(code, step.wait == EXHAUSTED ? "uses_exhausted" : step.wait ? "rate_limited" : "");
    assert_int_equal(receipt.retry_after, step.wait == EXHAUSTED ? 0 : step.wait);
    assert_int_equal(quote.code, refusal.code);
    assert_int_equal(quoted.retry_after, receipt.retry_after);
    return receipt;
}

static void take_all(const struct step *steps, size_t count)
{
    start();
    for (size_t i = 0; i < count; i++)
        take(steps[i]);
    finish();
}

static bool bell_rings(void)
{
    return poll(&(struct pollfd){ .fd = meters_bell(meters), .events = POLLIN }, 1, 0) == 1;
}

TEST(a_rate_slides_for_each_sandbox_and_rule)
{
    static const struct step steps[] = {
        { 0, 1, "rated", 0 },     { 4000, 1, "rated", 0 },     { 4000, 1, "rated", 6000 },
        { 4000, 2, "rated", 0 },  { 4000, 1, "other", 0 },     { 9999, 1, "rated", 1 },
        { 10000, 1, "rated", 0 }, { 10000, 1, "rated", 4000 },
    };
    take_all(steps, COUNT_OF(steps));
}

TEST(a_request_counts_against_all_of_its_limits_or_none)
{
    static const struct step steps[] = {
        { 0, 1, "keyed", 0 },           { 0, 1, "keyed", 0 },        { 0, 1, "keyed", 10000 },
        { 0, 2, "keyed", 0 },           { 1000, 1, "keyed", 59000 }, { 59000, 3, "keyed", 1000 },
        { 59000, 3, "keyed", 1000 },    { 60000, 3, "keyed", 0 },    { 60000, 1, "twice", 0 },
        { 60500, 1, "twice", 500 },     { 61000, 1, "twice", 0 },    { 61000, 1, "twice", EXHAUSTED },
        { DAY, 1, "twice", EXHAUSTED }, { DAY, 2, "twice", 0 },
    };
    take_all(steps, COUNT_OF(steps));
}

TEST(a_rate_agrees_with_a_count_of_what_passed)
{
    enum { STEPS = 3000, COUNT = 7 };
    static millis passed[STEPS];
    struct dice dice = { 1 };
    size_t count = 0;
    millis now = 0;
    start();
    for (size_t i = 0; i < STEPS; i++) {
        now += (millis)roll(&dice, roll(&dice, 40) ? 8 : 90) * SECOND;
        millis wait = count < COUNT ? 0 : passed[count - COUNT] + MINUTE - now;
        take((struct step){ now, 1, "slower", wait > 0 ? wait : 0 });
        if (wait <= 0)
            passed[count++] = now;
    }
    finish();
}

TEST(a_reload_keeps_the_count_under_the_new_rate)
{
    start();
    for (millis now = 0; now < 3 * SECOND; now += SECOND)
        take((struct step){ now, 1, "slower", 0 });
    policy_free(policy);
    policy =
        policy_of(SLICE("[rule slower]\nhost = a.test\nrate = 2/m\n[profile default]\nrules = slower\n"));
    take((struct step){ 3 * SECOND, 1, "slower", 58 * SECOND });
    take((struct step){ 61 * SECOND, 1, "slower", 0 });
    finish();
}

TEST(a_use_is_restored_and_is_refunded_once)
{
    start();
    assert_true(meters_restore(meters, 1, "twice", 1));
    struct receipt receipt = take((struct step){ 0, 1, "twice", 0 });
    take((struct step){ SECOND, 1, "twice", EXHAUSTED });
    meters_refund(meters, &receipt);
    meters_refund(meters, &receipt);
    assert_int_equal(meters_uses(meters, 1, "twice"), 1);
    take((struct step){ SECOND, 1, "twice", 0 });
    finish();
}

static void *charge_many(void *passed)
{
    struct bill bill = bill_of(1, "many");
    struct receipt receipt;
    for (int i = 0; i < 1000; i++)
        *(size_t *)passed += !meters_charge(meters, &bill, 0, &receipt).code;
    return NULL;
}

TEST(uses_are_exact_across_threads)
{
    pthread_t threads[4];
    size_t passed[COUNT_OF(threads)] = { 0 }, total = 0;
    start();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, charge_many, &passed[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        total += passed[i];
    }
    assert_int_equal(total, 1000);
    finish();
}

TEST(the_denial_that_reaches_the_limit_names_its_sandbox_once)
{
    static const struct {
        millis now;
        uint64_t sandbox_id;
        bool reaches;
    } rows[] = { { 0, 1, false },      { 1000, 1, false },  { 1000, 2, false },
                 { MINUTE, 1, false }, { MINUTE, 1, true }, { MINUTE, 1, false } };
    struct rate limit = { 3, MINUTE };
    struct sandbox *sandbox = &(struct sandbox){ 0 };
    start();
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_int_equal(meters_count_denial(meters, sandbox, rows[i].sandbox_id, limit, rows[i].now),
                         rows[i].reaches);
    assert_true(bell_rings());
    assert_ptr_equal(meters_take_offender(meters), sandbox);
    assert_null(meters_take_offender(meters));
    for (unsigned i = 1; i <= limit.count; i++)
        assert_int_equal(meters_count_denial(meters, sandbox, 1, limit, MINUTE), i == limit.count);
    meters_sweep(meters, DAY);
    assert_ptr_equal(meters_take_offender(meters), sandbox);
    finish();
}

static void a_use_is_stored_only_by_a_later_save(void **state)
{
    struct home home = { .folder = file_path_join("", *state) };
    struct sandbox_record sandbox = { .name = "agent", .profile = "default" };
    struct error error;
    struct store_place place = { .home = &home };
    CHECK(store_create(&place, &error), error.text);
    struct store *store = store_open(&place, &error);
    CHECK(store, error.text);
    store_begin(store);
    store_add_sandbox(store, &sandbox);
    CHECK(store_commit(store, &error), error.text);

    start();
    for (int i = 0; i < 2; i++) {
        assert_false(bell_rings());
        struct receipt receipt = take((struct step){ 0, sandbox.id, "many", 0 });
        assert_true(bell_rings());
        assert_int_equal(meters_use_state(meters, &receipt), USE_UNSTORED);
        CHECK(meters_save(meters, store, &error), error.text);
        assert_int_equal(meters_use_state(meters, &receipt), USE_STORED);
    }
    finish();
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rate_slides_for_each_sandbox_and_rule),
        cmocka_unit_test(a_request_counts_against_all_of_its_limits_or_none),
        cmocka_unit_test(a_rate_agrees_with_a_count_of_what_passed),
        cmocka_unit_test(a_reload_keeps_the_count_under_the_new_rate),
        cmocka_unit_test(a_use_is_restored_and_is_refunded_once),
        cmocka_unit_test(uses_are_exact_across_threads),
        cmocka_unit_test(the_denial_that_reaches_the_limit_names_its_sandbox_once),
        TEST_IN_FOLDER(a_use_is_stored_only_by_a_later_save),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
