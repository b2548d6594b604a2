#include "support.h"

#include "keygate/base/invariant.h"
#include "keygate/control/state.h"
#include "keygate/net/workers.h"
#include "keygate/os/spawn.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Runs `misuse` in a child, which must abort and name the condition. */
static void assert_breaks(void (*misuse)(void), const char *condition)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
        signal(SIGABRT, SIG_DFL);
        dup2(ends[1], STDERR_FILENO);
        misuse();
        _exit(0);
    }
    close(ends[1]);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char output[1024] = "";
    assert_true(read(ends[0], output, sizeof output - 1) > 0);
    close(ends[0]);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGABRT);
    assert_non_null(strstr(output, ": broken invariant: "));
    assert_non_null(strstr(output, condition));
}

static void claim_what_is_false(void)
{
    INVARIANT(getpid() == 0);
}

TEST(a_broken_invariant_aborts_and_names_its_condition)
{
    assert_breaks(claim_what_is_false, "getpid() == 0");
}

static void suspend_twice(void)
{
    workers_suspend(NULL);
    workers_suspend(NULL);
}

static void resume_without_suspending(void)
{
    workers_resume(NULL);
}

TEST(suspending_and_resuming_must_alternate)
{
    assert_breaks(suspend_twice, "!has_suspended");
    assert_breaks(resume_without_suspending, "has_suspended");
}

static void *start_worker(struct loop *loop, size_t count, void *shared)
{
    (void)count;
    (void)shared;
    return loop;
}

static void stay_idle(void *own)
{
    (void)own;
}

static void set_policy_while_a_worker_runs(void)
{
    static const struct worker_callbacks idle = { .start = start_worker, .tick = stay_idle };
    struct error error;
    if (workers_start(NULL, 0, 1, &idle, NULL, &error))
        state_set_policy(&(struct state){ 0 }, NULL);
}

TEST(the_state_may_not_change_while_workers_run)
{
    assert_breaks(set_policy_while_a_worker_runs, "workers_are_suspended()");
}

static void *begin_transaction(void *store)
{
    store_begin(store);
    return NULL;
}

static void use_the_store_from_another_thread(void)
{
    pthread_t thread;
    if (thread_start(&thread, begin_transaction, NULL))
        pthread_join(thread, NULL);
}

TEST(only_the_control_thread_may_use_the_store)
{
    assert_breaks(use_the_store_from_another_thread, "thread_is_main()");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broken_invariant_aborts_and_names_its_condition),
        cmocka_unit_test(suspending_and_resuming_must_alternate),
        cmocka_unit_test(the_state_may_not_change_while_workers_run),
        cmocka_unit_test(only_the_control_thread_may_use_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
