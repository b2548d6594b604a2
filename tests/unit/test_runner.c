/* The runner, as a server that has been taken over would find it. This program is its own runner. */
#include "support.h"

#include "keygate/os/channel.h"
#include "keygate/os/intake.h"
#include "keygate/os/spawn.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMAND(folder, ...)  \
    ((struct runner_command){ \
        { (const char *[]){ __VA_ARGS__ }, COUNT_OF(((const char *[]){ __VA_ARGS__ })) }, folder })

static struct error error;

static bool run(const struct runner *runner, struct runner_command command, struct buffer *out)
{
    static const atomic_bool never = false;
    return intake_from_runner(&(struct intake){ MINUTE, &never, out }, runner, command, &error);
}

TEST(it_runs_what_it_was_started_with_and_nothing_else)
{
    struct runner_command allowed = COMMAND("/", "echo", "one two");
    struct runner_command others[] = {
        COMMAND("/", "echo"),
        COMMAND("/", "echo", "one", "two"),
        COMMAND("/", "echo", "one two", "three"),
        COMMAND("/", "/bin/echo", "one two"),
        COMMAND("/usr", "echo", "one two"),
    };
    struct runner *runner = runner_start(&allowed, 1, &error);
    struct buffer out = { 0 };
    CHECK(runner, error.text);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(runner_allows(runner, others[i]));
        assert_false(run(runner, others[i], &out));
        assert_true(contains(slice_of(error.text), "did not name that command"));
    }
    assert_true(runner_allows(runner, allowed));
    CHECK(run(runner, allowed, &out), error.text);
    CHECK_WRITTEN(&out, "one two\n");
    runner_stop(runner);
}

TEST(the_list_cannot_be_added_to_once_it_has_ended)
{
    struct slice command = SLICE("/\0true\0");
    int channel[2], reports[2], output = -1, status;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, reports), 0);
    pid_t pid = spawn("/proc/self/exe", (const char *[]){ "runner", RUNNER_ARGUMENT, NULL }, environ, NULL,
                      (const int[]){ -1, -1, -1, channel[1] }, 4);
    assert_true(channel_send(channel[0], SLICE("end"), -1));
    assert_true(channel_send(channel[0], command, -1));
    assert_true(channel_send(channel[0], SLICE("end"), -1));
    assert_true(channel_send(channel[0], command, reports[1]));
    assert_int_equal(runner_take_report(reports[0], &output, &error), RUNNER_FAILED);
    assert_true(contains(slice_of(error.text), "did not name that command"));
    close(channel[0]);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

TEST(only_so_many_run_at_once_and_all_end_with_the_runner)
{
    enum { ASKED = 40, RUN = 33 };
    struct runner_command command = COMMAND("/", "sleep", "600");
    struct runner *runner = runner_start(&command, 1, &error);
    int sockets[ASKED], outputs[ASKED];
    CHECK(runner, error.text);
    for (size_t i = 0; i < ASKED; i++) {
        sockets[i] = runner_ask(runner, command, &error);
        assert_int_equal(runner_take_report(sockets[i], &outputs[i], &error),
                         i < RUN ? RUNNER_STARTED : RUNNER_FAILED);
    }
    runner_stop(runner);
    for (size_t i = 0; i < RUN; i++) {
        struct pollfd output = { .fd = outputs[i] };
        assert_int_equal(poll(&output, 1, (int)MINUTE), 1);
        assert_int_equal(output.revents, POLLHUP);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], RUNNER_ARGUMENT) == 0)
        runner_main();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_runs_what_it_was_started_with_and_nothing_else),
        cmocka_unit_test(the_list_cannot_be_added_to_once_it_has_ended),
        cmocka_unit_test(only_so_many_run_at_once_and_all_end_with_the_runner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
