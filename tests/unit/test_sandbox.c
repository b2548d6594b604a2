#include "support.h"

#include "keygate/control/state.h"

static struct sandbox *add_forgotten_sandbox(struct state *state)
{
    struct error error;
    assert_true(state_init(state, &error));
    struct sandbox *sandbox = sandbox_new(&(struct sandbox_record){ .id = 1, .name = "agent" });
    assert_non_null(sandbox);
    state_add_sandbox(state, sandbox);
    state_forget_sandbox(state, sandbox);
    return sandbox;
}

static bool survives_a_sweep(struct state *state)
{
    state_free_forgotten(state, clock_since_boot() + HOUR);
    return state->forgotten.count > 0;
}

TEST(a_control_task_keeps_its_sandbox)
{
    struct state whole = { 0 };
    struct control_task *task = control_task_new(sizeof *task, NULL, add_forgotten_sandbox(&whole));
    assert_true(survives_a_sweep(&whole));
    control_task_release(task);
    assert_false(survives_a_sweep(&whole));
    state_free(&whole);
}

TEST(unsaved_counts_keep_their_sandbox_with_one_reference)
{
    struct state whole = { 0 };
    struct sandbox *sandbox = add_forgotten_sandbox(&whole);
    state_count_request(&whole, sandbox, true, 1);
    state_count_request(&whole, sandbox, false, 2);
    assert_int_equal(sandbox->references, 1);
    assert_true(survives_a_sweep(&whole));
    state_take_unsaved_usage(&whole, NULL, NULL);
    assert_false(survives_a_sweep(&whole));
    state_free(&whole);
}

TEST(memory_or_a_socket_on_its_account_keeps_a_sandbox)
{
    struct state whole = { 0 };
    struct holding holding = { .account = &add_forgotten_sandbox(&whole)->account };
    holding_set(&holding, 1);
    assert_true(survives_a_sweep(&whole));
    holding_set_sockets(&holding, 1);
    holding_set(&holding, 0);
    assert_true(survives_a_sweep(&whole));
    holding_release(&holding);
    assert_false(survives_a_sweep(&whole));
    state_free(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_control_task_keeps_its_sandbox),
        cmocka_unit_test(unsaved_counts_keep_their_sandbox_with_one_reference),
        cmocka_unit_test(memory_or_a_socket_on_its_account_keeps_a_sandbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
